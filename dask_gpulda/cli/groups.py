"""Lets commands share flags: a parameter whose type is a dataclass stands for its fields."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import typer


def flag(help: str, *names: str, **options: Any) -> Any:
    """A Typer option, for use in `Annotated`."""
    return typer.Option(*names, help=help, show_envvar=False, **options)


def _parameters(function: Callable[..., Any]) -> Iterable[inspect.Parameter]:
    return inspect.signature(function, eval_str=True).parameters.values()


def _flags(function: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in _parameters(function):
        if dataclasses.is_dataclass(parameter.annotation):
            yield from _flags(parameter.annotation)  # type: ignore[arg-type]
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _called(function: Any, values: dict[str, Any]) -> Any:
    """The result of a command or a group, given the `values` of all flags."""
    arguments = {}
    for parameter in _parameters(function):
        name, kind = parameter.name, parameter.annotation
        arguments[name] = _called(kind, values) if dataclasses.is_dataclass(kind) else values[name]
    return function(**arguments)


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with the signature that Typer needs: one parameter for each flag."""

    @functools.wraps(command)
    def run(**values: Any) -> None:
        _called(command, values)

    flags = list(_flags(command))
    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flags}
    return run


def unpacked(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments, and those within its groups."""
    found = dict(arguments)
    for group in filter(dataclasses.is_dataclass, arguments.values()):
        found |= unpacked(vars(group))
    return found
