"""Instructions that Numba lacks: vector arithmetic in 16 lanes, prefetches and atomic additions.

Numba vectorises a sum only under `fastmath`, which orders the additions by the processor's vector
width. These fix the order, so workers with AVX2, AVX-512 and NEON draw the same topics.

Offsets count an array's items from its start, whatever its shape.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16

#: An unsigned index spares Numba its test for a negative one.
U64: Any = np.uint64

# Callers do not pass an intrinsic's first parameter, which Numba's annotations do not say.
intrinsic: Any = extending.intrinsic

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _item(context: Any, builder: Any, signature: Any, args: Any, index: int) -> Any:
    """A pointer into the array `args[index]`, at the offset that follows it in `args`."""
    array = context.make_array(signature.args[index])(context, builder, args[index])
    return builder.gep(array.data, [args[index + 1]])


def _vector_at(builder: Any, item: Any, offset: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(item, [offset]), vector.as_pointer())


def _load(builder: Any, item: Any, offset: Any, vector: Any) -> Any:
    return builder.load(_vector_at(builder, item, offset, vector), align=4)


def _prefetch(builder: Any, item: Any, to_write: bool = False) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(item, cgutils.voidptr_t)
    builder.call(function, [address, _INT(int(to_write)), _INT(3), _INT(1)])  # keep, data


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


@intrinsic
def lane_sums(
    typing: Any,
    counts: Any,
    row: Any,
    weights: Any,
    first_weight: Any,
    sums: Any,
    first_sum: Any,
    n_vectors: Any,
    beta: Any,
    ahead: Any,
) -> Any:
    """Write each lane's running sum of `(counts + beta) * weights`, over `n_vectors` vectors.

    The row that lies `ahead` items past this one is fetched on the way.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, weight, out = (_item(context, builder, signature, args, i) for i in (0, 2, 4))
        betas, soon = _spread(builder, args[7]), builder.gep(count, [args[8]])
        stored = ir.VectorType(ir.IntType(counts.dtype.bitwidth), LANES)
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        with cgutils.for_range(builder, args[6]) as loop:
            at = builder.mul(loop.index, loop.index.type(LANES))
            _prefetch(builder, builder.gep(soon, [at]))
            smoothed = builder.sitofp(
                builder.zext(_load(builder, count, at, stored), _INTS), _FLOATS
            )
            term = builder.fmul(builder.fadd(smoothed, betas), _load(builder, weight, at, _FLOATS))
            running = builder.fadd(builder.load(total), term)
            builder.store(running, total)
            builder.store(running, _vector_at(builder, out, at, _FLOATS), align=4)
        return context.get_dummy_value()

    index = types.intp
    arrays = counts, index, weights, index, sums, index
    return types.none(*arrays, index, types.float32, index), generate


@intrinsic
def pick_lane(typing: Any, sums: Any, offset: Any, u: Any) -> Any:
    """The lane that holds the fraction `u` of a vector's total, and how far into it that falls."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shifted(vector: Any, by: int) -> Any:
            lanes = [lane - by if lane >= by else LANES for lane in range(LANES)]
            return builder.shuffle_vector(vector, _FLOATS(None), _INTS(lanes))

        running = _load(builder, _item(context, builder, signature, args, 0), _INT(0), _FLOATS)
        for by in (1, 2, 4, 8):
            running = builder.fadd(running, shifted(running, by))
        target = builder.fmul(builder.extract_element(running, _INT(LANES - 1)), args[2])
        passed = builder.fcmp_ordered("<=", running, _spread(builder, target))
        bits = builder.zext(builder.bitcast(passed, ir.IntType(LANES)), _INT)
        lane = builder.ctpop(builder.and_(bits, _INT(2 ** (LANES - 1) - 1)))
        rest = builder.fsub(target, builder.extract_element(shifted(running, 1), lane))
        return context.make_tuple(builder, signature.return_type, [lane, rest])

    return types.Tuple([types.int32, types.float32])(sums, types.intp, types.float32), generate


@intrinsic
def choose(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two values, without the branch that the compiler would make of a random condition."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading an item into the cache, to be written."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, _item(context, builder, signature, args, 0), to_write=True)
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@intrinsic
def atomic_add(typing: Any, array: Any, offset: Any, change: Any) -> Any:
    """Add to an integer that other threads may add to, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = _item(context, builder, signature, args, 0)
        return builder.atomic_rmw("add", item, args[2], "monotonic")

    return array.dtype(array, types.intp, array.dtype), generate
