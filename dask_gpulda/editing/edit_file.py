"""The file of names, merges and drops that the report downloads."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import fsspec

from dask_gpulda.base.storage import Options, Url, explained, without_credentials
from dask_gpulda.errors import InputError
from dask_gpulda.model.identity import identity
from dask_gpulda.model.topic_model import TopicModel

_VERSION = 1

#: Names for the most topics that a model can have take far less.
_MOST_BYTES = 1 << 24

_EXAMPLE = '{"version": 1, "model": "...", "names": {"3": "Oil"}, "merge": [[3, 7]], "drop": [5]}'


class Edits(NamedTuple):
    """Every topic in them is one of the model that the file was made for."""

    names: dict[int, Any]
    merge: list[list[int]]
    drop: list[int]


def read(source: Url | Mapping[str, Any], model: TopicModel, storage_options: Options) -> Edits:
    """The edits in a file or a mapping, if they are for `model`."""
    shown, content = "the mapping of edits", source
    if not isinstance(source, Mapping):
        shown, content = without_credentials(str(source)), _loaded(source, storage_options)
    if not isinstance(content, Mapping) or not {"version", "model"} <= content.keys():
        raise InputError(f"{shown} must be as the report downloads it: {_EXAMPLE}")
    if content["version"] != _VERSION:
        raise InputError(
            f"{shown} has version {content['version']!r}, and this release reads {_VERSION}"
        )
    if strangers := sorted(content.keys() - {"version", "model", *Edits._fields}):
        raise InputError(f"{shown} has {strangers[0]!r}, which is no edit; it takes {_EXAMPLE}")
    if content["model"] != (own := identity(model)):
        raise InputError(
            f"{shown} was made for the model {content['model']}, and this one is {own}; its topic "
            "numbers may mean others here, so make the edits in a report of this model"
        )
    names, groups, junk = (content.get(key) for key in Edits._fields)
    names, groups, junk = names or {}, groups or [], junk or []
    lists = [junk, *groups] if isinstance(groups, list) else [groups]
    if not isinstance(names, Mapping) or not all(isinstance(one, list) for one in lists):
        raise InputError(f"{shown} must have its edits in this form: {_EXAMPLE}")
    # Topics are looked up now, since the names in the file change what they are called.
    junk, *groups = ([model.topic_number(topic) for topic in one] for one in lists)
    return Edits({model.topic_number(topic): name for topic, name in names.items()}, groups, junk)


def _loaded(url: Url, storage_options: Options) -> Any:
    with explained("read", url, error=InputError):
        fs, path = fsspec.url_to_fs(str(url), **(storage_options or {}))
        with fs.open(path, "rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise ValueError(f"a file of edits has at most {_MOST_BYTES:,} bytes")
        return json.loads(data)
