"""What is saved of a vectorizer, as plain JSON. Functions are recorded by name, never imported."""

from __future__ import annotations

import copy
import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dask_gpulda.errors import InputError
from dask_gpulda.text.learning.vocabulary import NOTHING_SEEN, Seen
from dask_gpulda.text.stop_words import NO_STOP_WORDS, StopList

#: Of the rules. A fitted vectorizer keeps those of its fit. Version 2 drops optional vowel marks,
#: and puts listed stop words through the rules. Version 3 cleans the marks of PDF and Excel,
#: moves Vietnamese tones, and ends phrases and n-grams with sentences and blocks.
VERSION = 3

_FUNCTIONS = ("tokenizer", "analyzer", "preprocessor", "strip_accents")


class Learned(NamedTuple):
    """All that a fit finds besides the words."""

    version: int = VERSION
    stop_list: StopList = NO_STOP_WORDS
    turkish: bool = False
    #: The words of each phrase.
    phrases: Sequence[Sequence[str]] = ()
    lemmas: Mapping[str, str] = {}
    seen: Seen = NOTHING_SEEN

    def to_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "stop_list": copy.deepcopy(self.stop_list._asdict()),
            "phrases": [list(words) for words in self.phrases],
            "lemmas": dict(sorted(self.lemmas.items())),
            "seen": copy.deepcopy(self.seen._asdict()),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Learned:
        version = saved.get("version", 1)
        if version > VERSION:
            raise InputError(
                f"this vectorizer has version {version} of the rules for text, and this release "
                f"knows those up to {VERSION}; upgrade dask-gpulda"
            )
        stop_list = StopList(**saved["stop_list"])
        if version == 1 and "seen" not in saved:
            return cls(version, stop_list)
        found = {name: saved[name] for name in ("turkish", "phrases", "lemmas")}
        return cls(version, stop_list, seen=Seen(**saved["seen"]), **found)


@dataclass(frozen=True)
class MissingFunction:
    """Stands for a function that a saved model names and that nobody has supplied."""

    parameter: str
    name: str

    def __call__(self, text: Any = None) -> NoReturn:
        remedy = "load(path, tokenizer=) (--tokenizer)"
        if self.parameter != "tokenizer":
            remedy = f"vectorizer_.set_params({self.parameter}=)"
        raise InputError(
            f"this model was fitted with the {self.parameter} {self.name}, and a saved model "
            f"holds no code; supply it with {remedy}"
        )


@dataclass(frozen=True)
class _ModuleMethod:
    """A bound method, held as the "module:attribute" under which its module offers it."""

    path: str
    name: str

    def __call__(self, text: Any) -> Any:
        return _resolve(self.path)(text)


_resolve = functools.cache(pkgutil.resolve_name)


def picklable(value: Any) -> Any:
    """`value`, made fit to travel if it is like `jieba.lcut`, whose object holds a lock."""
    if not inspect.ismethod(value) or value.__module__ == "__main__":
        return value
    if getattr(sys.modules.get(value.__module__), value.__name__, None) != value:
        return value
    return _ModuleMethod(f"{value.__module__}:{value.__name__}", _name(value))


def _name(function: Callable[..., Any]) -> str:
    if isinstance(function, MissingFunction | _ModuleMethod):
        return function.name
    function = getattr(function, "func", function)  # functools.partial
    named = function if hasattr(function, "__qualname__") else type(function)
    return ".".join(filter(None, [getattr(named, "__module__", None), named.__qualname__]))


def to_json(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, except `vocabulary`."""
    result = {}
    for name, value in parameters.items():
        if name == "dtype":
            value = np.dtype(value).name
        elif callable(value):
            value = {"function": _name(value)}
        elif isinstance(value, np.generic):
            value = value.item()
        elif name == "ngram_range":
            value = [int(n) for n in value]
        elif name.endswith(("_words", "phrases")) and not isinstance(value, str | bool | None):
            value = sorted(map(str, value))
        result[name] = value
    del result["vocabulary"]
    return result


def from_json(saved: Mapping[str, Any], tokenizer: Callable[..., Any] | None) -> dict[str, Any]:
    """The reverse of `to_json`."""
    parameters = {**saved, "ngram_range": tuple(saved["ngram_range"])}
    parameters["dtype"] = np.dtype(saved["dtype"]).type
    for name in _FUNCTIONS:
        if isinstance(saved[name], Mapping):
            parameters[name] = MissingFunction(name, saved[name]["function"])
    if tokenizer is not None:
        if parameters["tokenizer"] is None:
            raise InputError(
                "a tokenizer was supplied, but this model was fitted without one, and would get "
                "other tokens than it has learned"
            )
        parameters["tokenizer"] = tokenizer
    return parameters
