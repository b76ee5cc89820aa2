"""The flags that several commands share, in groups. A field's name is its flag's."""

from dask_gpulda.cli.flags.common import (
    AsJson,
    Common,
    Inputs,
    Keep,
    Model,
    ModelOut,
    Names,
    Overwrite,
    RowsOut,
    Tokenizer,
)
from dask_gpulda.cli.flags.fitting import Modelling, Sampling
from dask_gpulda.cli.flags.grouping import Cluster, DateFormat, Dates, GroupsAndDates
from dask_gpulda.cli.flags.reading import Reading
from dask_gpulda.cli.flags.running import Placement, Running
from dask_gpulda.cli.flags.text import Text

__all__ = [
    "AsJson",
    "Cluster",
    "Common",
    "DateFormat",
    "Dates",
    "GroupsAndDates",
    "Inputs",
    "Keep",
    "Model",
    "ModelOut",
    "Modelling",
    "Names",
    "Overwrite",
    "Placement",
    "Reading",
    "RowsOut",
    "Running",
    "Sampling",
    "Text",
    "Tokenizer",
]
