"""Refuses, for every command, an output that would replace or join what the command reads."""

from __future__ import annotations

from typing import Any

from dask_gpulda.cli.groups import unpacked

#: The names of the parameters, in any command or group of flags, that give places.
_MODELS = ("model", "other", "start_from")
_INPUTS = ("inputs", "files", "file", "vocabulary", "vectorizer", "phrase_list")
_OUTPUTS = ("out", "scores", "checkpoint_dir")


def check_apart(arguments: dict[str, Any], writes_model: bool) -> None:
    """Raise if an output is, holds or lies within what is read, or a table cannot be written.

    A model may replace itself.
    """
    flat = unpacked(arguments)
    outputs = {name: flat[name] for name in _OUTPUTS if flat.get(name)}
    if not outputs:
        return
    from dask_gpulda import io
    from dask_gpulda.cli.models import same_place

    storage = arguments["common"].storage_options
    for name, out in outputs.items():
        models = _places(flat, _MODELS)
        if name == "checkpoint_dir":
            models = []  # A model's folder may hold other files.
        elif name == "out" and writes_model:
            models = [model for model in models if not same_place(model, out, storage)]
        io.check_apart(out, [*models, *_places(flat, _INPUTS)], storage)
    if "output" in arguments:
        arguments["output"].check(arguments["common"])


def _places(flat: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    given = [flat[name] for name in names if flat.get(name)]
    return [url for value in given for url in (value if isinstance(value, list) else [value])]
