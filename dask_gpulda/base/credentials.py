"""Parameters that work as they were given, but show no password, token or key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dask_gpulda.base.storage import without_credentials


class _HiddenUrl(str):
    def __repr__(self) -> str:
        return repr(without_credentials(self))


class _HiddenOptions(dict):
    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "..."))


def hidden(value: Any) -> Any:
    """An equal URL or dict of options, whose repr has no credentials; any other value as it is.

    >>> hidden("ftp://ann:secret@example.org/a"), hidden({"key": "secret"})
    ('ftp://example.org/a', {'key': '...'})
    """
    if isinstance(value, _HiddenUrl | _HiddenOptions):
        return value  # scikit-learn's `clone` wants the very object back.
    if isinstance(value, Mapping):
        return _HiddenOptions(value)
    has_credentials = isinstance(value, str) and without_credentials(value) != value
    return _HiddenUrl(value) if has_credentials else value


def revealed(value: Any) -> Any:
    """The reverse of `hidden`."""
    if isinstance(value, _HiddenUrl):
        return str(value)
    return dict(value) if isinstance(value, _HiddenOptions) else value
