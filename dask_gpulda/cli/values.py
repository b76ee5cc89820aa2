"""From what is typed after a flag to the value that the library takes."""

from __future__ import annotations

import contextlib
import json
import math
import pkgutil
import re
from collections.abc import Callable, Iterable
from typing import Any

from dask_gpulda.errors import InputError


def document_frequency(flag: str, text: str) -> int | float | str:
    """A number of documents, a share of them, or "auto"."""
    if text == "auto":
        return text
    with contextlib.suppress(ValueError):
        if text.isdecimal() and int(text) >= 1:
            return int(text)
        if "." in text and 0 <= float(text) <= 1:
            return float(text)
    raise InputError(
        f"{flag} must be a count such as 5, a share such as 0.5, or auto, not {text!r}"
    )


def seconds(flag: str, text: str) -> float:
    """A duration, as Dask spells it."""
    from dask.utils import parse_timedelta

    with contextlib.suppress(ValueError, KeyError, IndexError):
        if 0 < (duration := parse_timedelta(text)) < math.inf:
            return duration
    raise InputError(f"{flag} must be a duration such as 90s or 10m, not {text!r}")


def words(text: str) -> list[str]:
    """The words between commas."""
    return [word.strip() for word in text.split(",") if word.strip()]


def distinct(columns: Iterable[str | None]) -> list[str]:
    """The columns that some flags name, each once."""
    return [column for column in dict.fromkeys(columns) if column is not None]


def seed_words(texts: list[str]) -> dict[int | str, list[str]]:
    """The words of each topic, from entries such as "0=space,nasa" or "Space=nasa"."""
    seeds: dict[int | str, list[str]] = {}
    for text in texts:
        topic, _, listed = text.partition("=")
        if not (topic := topic.strip()) or not words(listed):
            raise InputError(f"--seed-words must look like Oil=opec or 0=space,nasa, not {text!r}")
        seeds.setdefault(int(topic) if topic.isdecimal() else topic, []).extend(words(listed))
    return seeds


def topic_names(texts: list[str]) -> dict[str, str | None]:
    """The name of each topic, from entries such as "3=Oil". None takes a name back."""
    names = {}
    for text in texts:
        topic, equals, name = text.partition("=")
        if not equals:
            raise InputError(f"--set must look like 3=Oil, not {text!r}")
        names[topic.strip()] = name.strip() or None
    return names


def n_topics(text: str) -> int:
    """What `--topics` gives, unless it is "auto"."""
    with contextlib.suppress(ValueError):
        if int(text) >= 1:
            return int(text)
    raise InputError(f"--topics must be a number such as 50, or auto, not {text!r}")


def candidates(text: str) -> list[int]:
    """Numbers of topics, between commas."""
    if not (listed := words(text)) or not all(map(str.isdecimal, listed)):
        raise InputError(f"--candidates must look like 20,50,100, not {text!r}")
    return sorted(set(map(int, listed)))


def lines(url: str, storage_options: dict[str, Any]) -> list[str]:
    """The lines of a file that are not blank, without the space around them."""
    from dask_gpulda import read_corpus

    listed = read_corpus(url, format="lines", storage_options=storage_options).documents.compute()
    return [line.strip() for line in listed.dropna() if line.strip()]


def stop_words(text: str, storage_options: dict[str, Any]) -> str | list[str] | None:
    """The vectorizer's `stop_words`: a name as it is, or the words in a file."""
    if text == "none":
        return None
    if re.fullmatch(r"auto|english|[A-Za-z]{2}( *, *[A-Za-z]{2})*", text):
        return text
    try:
        listed = lines(text, storage_options)
    except InputError as error:
        raise InputError(
            f"--stop-words must be auto, none, language codes such as de,fr, or a file: {error}"
        ) from error
    return sorted({word for line in listed for word in line.split()})


def storage_options(texts: list[str]) -> dict[str, Any]:
    """fsspec's options. Other values stay text, since a key may consist of digits."""
    options: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        # The messages leave the value out: it may be a secret.
        if not key or not equals:
            raise InputError("--storage-option must look like KEY=VALUE")
        try:
            options[key] = json.loads(value) if value.startswith("{") else _boolean_or_text(value)
        except ValueError:
            raise InputError(f"--storage-option {key} starts with {{ but is not JSON") from None
    return options


def _boolean_or_text(text: str) -> bool | str:
    return {"true": True, "false": False}.get(text.lower(), text)


def tokenizer(name: str | None) -> Callable[[str], Any] | None:
    """The function that the user names. A name found in a saved model is never imported."""
    if name is None:
        return None
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--tokenizer {name} cannot be imported: {error}") from error
    if not callable(function):
        raise InputError(f"--tokenizer {name} is not a function; name one, as in jieba:lcut")
    return function
