"""Spares the command what its libraries do at import and it does not use.

This is for the command's own process only: a library must leave its user's imports alone.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

#: scikit-learn imports these for a function or two, and they bring in most of SciPy. Beside each
#: are the functions that it imports by name.
_DEFERRED = {"scipy.stats": (), "sklearn.preprocessing": ("normalize",)}

#: Where these are installed, `distributed` imports them for its workers' dashboards.
_DEFERRED_IF_INSTALLED = ("pynvml", "rmm")

#: The objects after which the collector runs. Importing makes half a million that last.
_WHILE_IMPORTING, _WHILE_WORKING = 1_000_000, 10_000


class _Deferred(ModuleType):
    """Stands for a module until something is asked of it, or one of its `functions` is called.

    `importlib.util.LazyLoader` will not do, since a second `import` statement already loads it.
    """

    _loading = threading.RLock()

    def __init__(self, name: str, functions: tuple[str, ...]) -> None:
        super().__init__(name)
        self._functions = functions
        for function in functions:
            setattr(self, function, partial(self._call, function))

    def _call(self, function: str, /, *arguments: Any, **named: Any) -> Any:
        return self.__getattr__(function)(*arguments, **named)

    def __getattr__(self, attribute: str) -> Any:
        # `inspect` and `warnings` look at such attributes of every module.
        if attribute.startswith("__") and attribute not in ("__path__", "__all__"):
            raise AttributeError(attribute)
        if attribute == "__path__" and self._functions:  # `from ... import` always asks for it
            parent, _, own = self.__name__.rpartition(".")
            return [f"{folder}/{own}" for folder in import_module(parent).__path__]
        with self._loading:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            return getattr(import_module(self.__name__), attribute)


def before_imports() -> None:
    gc.set_threshold(_WHILE_IMPORTING)
    # Or else NumPy's and SciPy's OpenBLAS each keep every core spinning for 0.1 s as they load.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    for name, functions in _DEFERRED.items():
        sys.modules.setdefault(name, _Deferred(name, functions))
    for name in _DEFERRED_IF_INSTALLED:
        if name not in sys.modules and (spec := find_spec(name)):
            sys.modules[name] = _Deferred(name, ())
            sys.modules[name].__spec__ = spec


def after_imports() -> None:
    """Collect garbage again, but never walk what the imports have made."""
    if gc.get_threshold()[0] == _WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(_WHILE_WORKING)


def skip_dask_docstrings() -> None:
    """Dask rewrites 700 of NumPy's and pandas' docstrings, in two thirds of its time to import."""
    import dask.utils

    dask.utils.derived_from = lambda *source, **options: lambda function: function
