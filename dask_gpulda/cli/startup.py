"""Spares the command the imports that its libraries make and it does not use."""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

#: scikit-learn imports this for one function. It is a third of all the command's importing.
_DEFERRED = ("scipy.stats",)


class _Deferred(ModuleType):
    """Stands for a module until something is asked of it.

    `importlib.util.LazyLoader` will not do, since a second `import` statement already loads it.
    """

    _loading = threading.RLock()

    def __getattr__(self, attribute: str) -> Any:
        # `inspect` and `warnings` look at such attributes of every module.
        if attribute.startswith("__") and attribute not in ("__path__", "__all__"):
            raise AttributeError(attribute)
        with self._loading:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
            return getattr(import_module(self.__name__), attribute)


def defer_imports() -> None:
    """For the command's own process only: a library must leave its user's imports alone."""
    for name in _DEFERRED:
        sys.modules.setdefault(name, _Deferred(name))
