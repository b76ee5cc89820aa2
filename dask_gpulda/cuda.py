"""Compiles the package's `.cu` files at run time, through CuPy.

A file that takes macros lists their values in a comment, as in `// Variants: LANES=8,16 WIDE=0,1`.
Only listed values can be compiled, and the tests compile every combination, so no variant first
meets a compiler on a user's machine.
"""

from __future__ import annotations

import functools
import itertools
import re
from pathlib import Path
from typing import Any

OPTIONS = ("--std=c++17",)

#: Dynamic shared memory that any CUDA device gives a block without being asked.
_DEFAULT_SHARED_BYTES = 48 * 1024


def source(path: Path) -> str:
    """The file's text with its `#include "..."` lines filled in, each header once.

    CuPy keys its cache on the text alone, so it would miss a change in a header left outside.
    """
    seen: set[Path] = set()

    def expand(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        return re.sub(
            r'^#include "(.+)"$',
            lambda include: expand((file.parent / include[1]).resolve()),
            file.read_text(encoding="utf-8"),
            flags=re.MULTILINE,
        )

    return expand(path)


def variants(path: Path) -> list[dict[str, str]]:
    """Every combination of macro values that the file lists."""
    listed = " ".join(re.findall(r"^// Variants: (.+)$", source(path), flags=re.MULTILINE))
    choices = {name: values.split(",") for name, values in re.findall(r"(\w+)=(\S+)", listed)}
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def options(macros: dict[str, str]) -> tuple[str, ...]:
    """The compiler's options for one variant."""
    return OPTIONS + tuple(f"-D{name}={value}" for name, value in sorted(macros.items()))


@functools.cache
def _module(path: Path, macros: tuple[tuple[str, str], ...]) -> Any:
    import cupy

    if dict(macros) not in variants(path):
        raise ValueError(f"{path.name} lists no variant {dict(macros)}")
    return cupy.RawModule(code=source(path), options=options(dict(macros)))


@functools.cache
def kernel(path: Path, name: str, **macros: object) -> Any:
    """The `extern "C"` kernel `name`, allowed all the shared memory that the device has."""
    function = _module(path, tuple((k, str(v)) for k, v in macros.items())).get_function(name)
    dynamic = shared_bytes() - function.shared_size_bytes
    if shared_bytes() > _DEFAULT_SHARED_BYTES:
        function.max_dynamic_shared_size_bytes = dynamic
    return function


@functools.cache
def _attributes() -> dict[str, int]:
    import cupy

    return dict(cupy.cuda.Device().attributes)


def shared_bytes() -> int:
    """The most shared memory that one thread block can have on this device."""
    return _attributes()["MaxSharedMemoryPerBlockOptin"]


def multiprocessors() -> int:
    """The number of multiprocessors on this device."""
    return _attributes()["MultiProcessorCount"]
