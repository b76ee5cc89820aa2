"""Lets commands share flags: a parameter whose type is a dataclass stands for its fields."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer


def flag(help: str, *names: str, **options: Any) -> Any:
    """A Typer option, for use in `Annotated`."""
    return typer.Option(*names, help=help, show_envvar=False, **options)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, with the signature that Typer needs: one parameter for each flag."""
    groups: dict[str, Any] = {}
    flat = []
    for parameter in _parameters(command):
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flat += _parameters(groups[parameter.name])
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        grouped = {
            name: group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
            for name, group in groups.items()
        }
        command(**values, **grouped)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
