"""Between `LDA` and the rest: its parameters, inputs, outputs and progress.

The modules are imported on first use, as ``estimator.fitting``, so that a service which only loads
a model and scores text never waits for the cluster's code, the report or the readers.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dask_gpulda.estimator import (
        fitting,
        partitions,
        queries,
        reports,
        scikit_learn,
        scoring,
        updating,
    )

__all__ = ["fitting", "partitions", "queries", "reports", "scikit_learn", "scoring", "updating"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
