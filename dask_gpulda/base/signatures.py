"""Reads a kernel's parameters from its source, so that a launch can be checked against them.

CUDA itself checks nothing: a missing, swapped or too narrow argument corrupts memory in silence.
"""

from __future__ import annotations

import numbers
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

#: Checks one argument, and returns it as CuPy is to pass it.
Converter = Callable[[Any], Any]

_SCALARS = {
    "bool": np.bool_,
    "char": np.uint8,
    "signed char": np.int8,
    "unsigned char": np.uint8,
    "short": np.int16,
    "unsigned short": np.uint16,
    "int": np.int32,
    "unsigned": np.uint32,
    "unsigned int": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
    # An array of vectors is given as an array of their elements.
    "int4": np.int32,
    "uint4": np.uint32,
    "float4": np.float32,
}

_NULL = np.uint64(0)


def _pointer_to(dtype: np.dtype | None) -> Converter:
    def convert(array: Any) -> Any:
        if array is None:
            return _NULL
        try:
            address, is_contiguous = array.data.ptr, array.flags.c_contiguous
        except AttributeError:
            raise TypeError("must be a CuPy array, or None") from None
        if not is_contiguous:
            raise TypeError("must be contiguous")
        if dtype is not None and array.dtype != dtype:
            raise TypeError(f"must hold {dtype}, not {array.dtype}")
        return np.uint64(address)

    return convert


def _scalar(dtype: np.dtype) -> Converter:
    def convert(value: Any) -> Any:
        if dtype.kind != "f":
            return dtype.type(operator.index(value))
        if not isinstance(value, numbers.Real):
            raise TypeError(f"must be a number, not {type(value).__name__}")
        return dtype.type(value)

    return convert


class Parameters:
    """The named values that a kernel takes, or the fields of a struct that it takes by value."""

    def __init__(self, owner: str, fields: dict[str, tuple[np.dtype, Converter]]) -> None:
        self._owner = owner
        self._converters = {name: convert for name, (_, convert) in fields.items()}
        self._places = {name: place for place, name in enumerate(fields)}
        self.dtype = np.dtype([(name, dtype) for name, (dtype, _) in fields.items()], align=True)

    def in_order(self, arguments: Mapping[str, Any]) -> tuple[Any, ...]:
        """The arguments, checked and converted."""
        if arguments.keys() != self._converters.keys():
            missing = [name for name in self._converters if name not in arguments]
            unknown = [name for name in arguments if name not in self._converters]
            raise TypeError(f"{self._owner} lacks the arguments {missing}, and takes no {unknown}")
        converted = []
        for name, convert in self._converters.items():
            try:
                converted.append(convert(arguments[name]))
            except (TypeError, OverflowError) as error:
                raise TypeError(f"{name} of {self._owner}: {error}") from None
        return tuple(converted)

    def changed(self, values: tuple[Any, ...], changes: Mapping[str, Any]) -> tuple[Any, ...]:
        """What `in_order` gave, with those of the `changes` that name a parameter."""
        for name, value in changes.items():
            if (place := self._places.get(name)) is not None:
                values = *values[:place], self._converters[name](value), *values[place + 1 :]
        return values

    def as_struct(self, fields: Mapping[str, Any]) -> np.ndarray:
        struct = np.zeros(1, self.dtype)
        struct[0] = self.in_order(fields)
        return struct

    def as_bytes(self, fields: Mapping[str, Any]) -> np.ndarray:
        """The struct with no fields, which CuPy would walk at each launch."""
        return self.as_struct(fields).view(f"V{self.dtype.itemsize}")


class Declarations:
    """The typedefs, structs and kernels of one variant of a file."""

    def __init__(self, source: str, macros: Mapping[str, str]) -> None:
        self._text = re.sub(r"//.*|\b(const|__restrict__|__grid_constant__)\b", "", source)
        typedefs = re.findall(r"^typedef ([\w ]+) (\w+);", self._text, flags=re.MULTILINE)
        self._aliases = {**{name: meaning for meaning, name in typedefs}, **macros}

    def kernels(self) -> dict[str, Parameters]:
        """The parameters of each `extern "C"` kernel."""
        heading = r'extern "C" __global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\((.*?)\)'
        return {
            name: self._parameters(name, listed.split(","), of_kernel=True)
            for name, listed in re.findall(heading, self._text, flags=re.DOTALL)
        }

    def _parameters(self, owner: str, declarations: list[str], of_kernel: bool) -> Parameters:
        fields: dict[str, tuple[np.dtype, Converter]] = {}
        for kind, is_pointer, name in self._declared(declarations):
            if is_pointer:
                fields[name] = np.dtype(np.uint64), _pointer_to(self._element(kind))
            elif kind in _SCALARS:
                fields[name] = np.dtype(_SCALARS[kind]), _scalar(np.dtype(_SCALARS[kind]))
            else:
                struct = self._parameters(kind, self._members(kind), of_kernel=False)
                fields[name] = struct.dtype, struct.as_bytes if of_kernel else struct.as_struct
        return Parameters(owner, fields)

    def _declared(self, declarations: list[str]) -> list[tuple[str, bool, str]]:
        """The type of each name in declarations such as `int *a, b[4]`, and if it is a pointer."""
        found = []
        for declaration in declarations:
            first, *others = re.sub(r"\[.*?\]", "", declaration).split(",")
            kind = " ".join(re.findall(r"\w+", first)[:-1])
            while kind in self._aliases:
                kind = self._aliases[kind]
            found += [(kind, "*" in x, re.findall(r"\w+", x)[-1]) for x in (first, *others)]
        return found

    def _members(self, struct: str) -> list[str]:
        """A struct's data members, which must come before its functions."""
        body = rf"struct (?:alignas\(\d+\) )?{struct} {{(.*?)(?:__device__|}};)"
        if not (match := re.search(body, self._text, flags=re.DOTALL)):
            raise TypeError(f"a kernel takes a {struct}, which is no number and no plain struct")
        return match[1].split(";")[:-1]

    def _element(self, kind: str) -> np.dtype | None:
        """The dtype of an array of `kind`. None, for `void` or a mixed struct, allows any."""
        if kind == "void":
            return None
        if kind in _SCALARS:
            return np.dtype(_SCALARS[kind])
        members = {self._element(member) for member, _, _ in self._declared(self._members(kind))}
        return members.pop() if len(members) == 1 else None
