"""How a command ends: one line that names the cause, and an exit code for each kind of cause."""

from __future__ import annotations

import contextlib
import functools
import logging
import signal
import typing
from collections.abc import Callable, Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from dask_gpulda.cli import driver, outputs, startup
from dask_gpulda.cli.flags import ModelOut
from dask_gpulda.cli.groups import unpacked
from dask_gpulda.cli.log import logger, logging_to_stderr
from dask_gpulda.errors import ClusterError, DeviceError, InputError, StorageError


class Terminated(BaseException):
    """SIGTERM has arrived. Like KeyboardInterrupt, it passes through `except Exception`."""


#: The first match counts. 2 is also Typer's code for a wrong flag; 1 is left for defects.
_CODES: dict[type[BaseException], int] = {
    InputError: 2,
    DeviceError: 3,
    MemoryError: 3,
    ClusterError: 4,
    StorageError: 5,
    OSError: 5,
    KeyboardInterrupt: 128 + signal.SIGINT,
    Terminated: 128 + signal.SIGTERM,
}


def terminate(*signal_arguments: object) -> None:
    """A signal handler that unwinds the command, so that it leaves no worker or partial file."""
    raise Terminated("stopped by SIGTERM")


@contextlib.contextmanager
def on_sigterm(handler: Callable[..., None]) -> Iterator[None]:
    """Use `handler` for a while."""
    previous = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _explain(error: BaseException) -> tuple[int, str]:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
    if code is None:
        return 1, f"unexpected {type(error).__name__}: {error} (--debug shows where)"
    if isinstance(error, MemoryError):
        return code, f"out of memory; try fewer --topics or --max-features. {error}".strip()
    return code, str(error) or "interrupted"


class Commands(TyperGroup):
    """The commands, whose usage errors quote what was typed but for a URL's credentials."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # The class of these errors is Click's or Typer's own, by Typer's version.
            if hasattr(error, "message"):
                from dask_gpulda.base.storage import without_credentials

                error.message = without_credentials(error.message)
            raise


def handled(command: Callable[..., None]) -> Callable[..., None]:
    """`command`, after the steps that all commands share, and with its errors made exit codes."""
    writes_model = typing.get_type_hints(command, include_extras=True).get("out") == ModelOut

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        common = arguments["common"]
        with logging_to_stderr(common), on_sigterm(terminate):
            try:
                if placement := unpacked(arguments).get("placement"):
                    driver.start_early(placement)
                    startup.skip_dask_docstrings()
                outputs.check_apart(arguments, writes_model)
                command(**arguments)
            except typer.Exit:
                raise
            except (Exception, KeyboardInterrupt, Terminated) as error:
                code, message = _explain(error)
                stopped = not isinstance(error, Exception)
                logger.log(
                    logging.WARNING if stopped else logging.ERROR,
                    "%s",
                    message,
                    exc_info=common.debug,
                    extra={"event": "stopped" if stopped else "error", "fields": {"code": code}},
                )
                raise typer.Exit(code) from None

    return run
