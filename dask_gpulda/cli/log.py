"""What the command says: results on stdout, and on stderr a log, as text or as JSON."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from dask_gpulda.base import steps
from dask_gpulda.cli.flags import Common

logger = logging.getLogger("dask_gpulda")


def event(name: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
    """Log `message`. The JSON format adds the event's name and its fields."""
    logger.log(level, "%s", message, extra={"event": name, "fields": fields})


def interactive(common: Common) -> bool:
    """Whether a person is watching, and wants to see progress."""
    return common.log_format == "auto" and not common.quiet and sys.stderr.isatty()


def say(line: str = "") -> None:
    """Print a line of the result."""
    try:
        print(printable(line), flush=True)
    except UnicodeEncodeError:
        say(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that data cannot drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self.style = style

    def format(self, record: logging.LogRecord) -> str:
        from dask_gpulda.base.storage import without_credentials

        when = datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        # Every line passes here, Dask's and other libraries' too, so no message need hide its own.
        level, message = record.levelname.lower(), without_credentials(record.getMessage())
        trace = record.exc_info and without_credentials(self.formatException(record.exc_info))
        if self.style == "json":
            name = getattr(record, "event", "log")
            line = {"time": when, "level": level, "event": name, "message": message}
            line |= getattr(record, "fields", {}) | ({"traceback": trace} if trace else {})
            return json.dumps(line)
        message = "\n".join(map(printable, message.split("\n")))
        if record.levelno > logging.INFO:
            message = f"{level}: {message}"
        if self.style == "plain":
            message = f"{when} {message}"
        return f"{trace}\n{message}" if trace else message


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar replaces it to keep lines above itself.
        with contextlib.suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    event("warning", str(message), logging.WARNING)


@contextlib.contextmanager
def _logging_steps() -> Iterator[None]:
    began, latest = time.monotonic(), ""

    def log(step: str) -> None:
        nonlocal latest
        if step == latest:  # Each chain begins to sample.
            return
        latest, seconds = step, round(time.monotonic() - began, 2)
        event("step", f"Step: {step}", step=step, seconds=seconds)

    with steps.listening(log):
        yield


@contextlib.contextmanager
def logging_to_stderr(common: Common) -> Iterator[None]:
    """Send all logs, steps and Python's warnings to stderr, in the format that was asked for."""
    style = common.log_format
    if style == "auto" and not sys.stderr.isatty():
        style = "plain"
    handler = _Handler()
    handler.setFormatter(_Formatter(style))
    if not common.debug:
        # It reports each wait that Dask abandons when a worker is lost, which is no news.
        handler.addFilter(lambda record: record.name != "asyncio")
    level = logger.level
    logger.setLevel(logging.WARNING if common.quiet else logging.INFO)
    logging.root.addHandler(handler)
    try:
        # On a terminal, the progress bar names the step.
        stepping = contextlib.nullcontext() if interactive(common) else _logging_steps()
        with warnings.catch_warnings(), stepping:
            warnings.showwarning = _show_warning
            yield
    finally:
        logging.root.removeHandler(handler)
        logger.setLevel(level)
