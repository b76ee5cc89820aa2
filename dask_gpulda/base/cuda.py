"""Compiles the package's `.cu` files at run time, through CuPy.

A file that takes macros lists their values in a comment, as in `// Variants: LANES=8,16 WIDE=0,1`.
Only listed values can be compiled, and the tests compile every combination, so no variant first
meets a compiler on a user's machine.

A constant that Python needs too is defined there, in a module that imports without CuPy, and is
brought in by a line such as `#pragma constants dask_gpulda.sampling.aliases: ALIAS_MASK`.
"""

from __future__ import annotations

import functools
import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from dask_gpulda.base.signatures import Declarations, Parameters

OPTIONS = ("--std=c++17",)

#: A file of so many kernels is compiled by several threads.
_MANY_KERNELS = 16

#: Dynamic shared memory that any CUDA device gives a thread block without being asked.
_DEFAULT_SHARED_BYTES = 48 * 1024

#: A lock for each variant of a file: threads that meet it together wait for one compilation.
_compiling: dict[tuple[object, ...], threading.Lock] = {}


def _constants(pragma: re.Match[str]) -> str:
    """Declares the integers that a pragma names, and the members of its enumerations."""
    values: dict[str, int] = {}
    for name in pragma[2].split(", "):
        value = getattr(import_module(pragma[1]), name)
        values |= getattr(value, "__members__", {name: value})
    return " ".join(
        f"constexpr auto {name} = {int(value)}{'ull' if value >= 2**32 else ''};"
        for name, value in values.items()
    )


@functools.cache
def source(path: Path) -> str:
    """The file's text with its `#include "..."` lines, each header once, and constants filled in.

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

    return re.sub(r"^#pragma constants (\S+): (.+)$", _constants, expand(path), flags=re.MULTILINE)


def variants(path: Path) -> list[dict[str, str]]:
    """Every combination of macro values that the file lists."""
    listed = " ".join(re.findall(r"^// Variants: (.+)$", source(path), flags=re.MULTILINE))
    choices = {name: values.split(",") for name, values in re.findall(r"(\w+)=(\S+)", listed)}
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def with_macros(text: str, macros: dict[str, str]) -> str:
    """One variant's text. Each new set of `-D` options would start NVRTC, despite the cache."""
    return "".join(f"#define {name} {value}\n" for name, value in macros.items()) + text


class _KernelCall(NamedTuple):
    function: Callable[[tuple[Any, ...]], None]
    parameters: Parameters
    values: tuple[Any, ...]
    #: As they were given, which keeps alive the arrays that `values` point into.
    arguments: dict[str, Any]

    def queue(self) -> None:
        self.function(self.values)
        for launches in _recordings.get():
            launches.append(self)


class Recording(list[_KernelCall]):
    """Launches, with their arrays. Repeating one costs a fraction of working it out again."""

    def repeat(self, **changes: Any) -> None:
        """Queue them again, with `changes` to those kernels' arguments that have such a name."""
        for function, parameters, values, arguments in self:
            changed = parameters.changed(values, changes)
            _KernelCall(function, parameters, changed, arguments).queue()


_recordings: ContextVar[tuple[Recording, ...]] = ContextVar("recordings", default=())


@contextmanager
def recording() -> Iterator[Recording]:
    """Note the launches of our own kernels. CuPy's work, such as `zeros`, would not be repeated."""
    launches = Recording()
    before = _recordings.set((*_recordings.get(), launches))
    try:
        yield launches
    finally:
        _recordings.reset(before)


class Kernel:
    """A compiled `extern "C"` kernel, allowed all the shared memory that the device has."""

    def __init__(self, function: Any, parameters: Parameters) -> None:
        self._function, self._parameters = function, parameters
        if shared_bytes() > _DEFAULT_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = shared_bytes() - function.shared_size_bytes
        #: The threads of a thread block, as the kernel's `__launch_bounds__` state them.
        self.threads: int = function.max_threads_per_block

    def launch(
        self, n_blocks: int, *, threads: int | None = None, shared_bytes: int = 0, **arguments: Any
    ) -> None:
        """Queue `n_blocks` thread blocks, with an argument for each of the kernel's parameters.

        A pointer takes a contiguous CuPy array of its type, or None. A struct takes a dict.
        """
        values = self._parameters.in_order(arguments)
        if n_blocks:
            shape = (n_blocks,), (threads or self.threads,)
            function = functools.partial(self._function, *shape, shared_mem=shared_bytes)
            _KernelCall(function, self._parameters, values, arguments).queue()

    def prefer_shared(self, percent: int) -> None:
        """Ask for about so much of the most shared memory, and leave the rest to the L1 cache."""
        self._function.preferred_shared_memory_carveout = percent

    def blocks_for(self, n_items: int, threads_each: int = 1) -> int:
        """The thread blocks that give each item so many threads."""
        return -(-n_items * threads_each // self.threads)


@functools.cache
def _compiled(path: Path, **macros: str) -> tuple[Any, dict[str, Parameters]]:
    import cupy

    if macros not in variants(path):
        raise ValueError(f"{path.name} lists no variant {macros}")
    text = source(path)
    kernels = Declarations(text, macros).kernels()
    splits = len(kernels) >= _MANY_KERNELS and cupy.cuda.nvrtc.getVersion() >= (12, 8)
    options = (*OPTIONS, "--split-compile=4") if splits else OPTIONS
    compiled = cupy.RawModule(code=with_macros(text, macros), options=options)
    compiled.compile()
    return compiled, kernels


def module(path: Path, **macros: object) -> tuple[Any, dict[str, Parameters]]:
    """One variant of a file, and its kernels' parameters. Several files can compile at once."""
    spelt = {name: str(value) for name, value in sorted(macros.items())}
    with _compiling.setdefault((path, *spelt.items()), threading.Lock()):
        return _compiled(path, **spelt)


@functools.cache
def kernel(path: Path, name: str, **macros: object) -> Kernel:
    """The kernel `name` of one variant of a file."""
    compiled, parameters = module(path, **macros)
    return Kernel(compiled.get_function(name), parameters[name])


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
