"""`--where`: conditions as people type them, turned into `read_corpus`'s `filters`."""

from __future__ import annotations

import itertools
import re
from typing import Any

from dask_gpulda.errors import InputError

_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_CONDITION = re.compile(
    rf"""\s*(?P<name>{_QUOTED}|[^\s'"`()<>=!][^<>=!()]*?)
    (?: \s*(?P<sign>[<>=!]=|<>|[<>=])\s*
        (?P<value>{_QUOTED}|[^\s'"`()<>=][^<>=()]*?(?<!\sand)(?<!\sor))
      | \s+(?P<within>(?:not\s+)?in)\s*[(\[](?P<values>(?:{_QUOTED}|[^'"`)\]])*)[)\]]
      | \s+(?P<null>is(?:\s+not)?)\s+null
    )(?:\s+(?P<link>and|or)\s+(?=\S)|\s*$)""",
    re.VERBOSE | re.IGNORECASE,
)
#: 007 is a code, and so is what has more digits than a float holds.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")


def as_filters(texts: list[str]) -> list[list[list[Any]]]:
    """The alternatives of rows that meet all of `texts`, in each of which `and` binds first.

    >>> as_filters(["lang in (en, 'de') and year >= 2020"])
    [[['lang', 'in', ['en', 'de']], ['year', '>=', 2020]]]
    """
    choices = itertools.product(*map(_alternatives, texts))
    return [list(itertools.chain(*choice)) for choice in choices]


def _alternatives(text: str) -> list[list[list[Any]]]:
    alternatives: list[list[list[Any]]] = [[]]
    position = 0
    while position < len(text) or not position:
        if not (found := _CONDITION.match(text, position)):
            raise InputError(
                f"--where cannot read {text[position:]!r:.80}; it takes conditions such as "
                '"lang = en", "year >= 2020", "shop in (1, 2)" or "note is not null", '
                "joined by 'and' or 'or', with quotes around a value that has such a word or sign"
            )
        alternatives[-1].append([_unquoted(found["name"]), *_test(found)])
        if (found["link"] or "").lower() == "or":
            alternatives.append([])
        position = found.end()
    return alternatives


def _test(found: re.Match[str]) -> tuple[str, Any]:
    if found["sign"]:
        return {"=": "==", "<>": "!="}.get(found["sign"], found["sign"]), _value(found["value"])
    test = " ".join((found["within"] or found["null"]).lower().split())
    if found["null"]:
        return test, None
    items = re.findall(rf"{_QUOTED}|[^,\s][^,]*", found["values"])
    values = [_value(item.strip()) for item in items]
    # A list that mixes codes and numbers is one of codes.
    is_mixed = any(isinstance(value, str) for value in values)
    return test, [_unquoted(item.strip()) for item in items] if is_mixed else values


def _value(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return {"true": True, "false": False}.get(text.lower(), _unquoted(text))


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text
