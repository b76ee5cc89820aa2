"""Vector arithmetic for the Gibbs kernel, written as LLVM vectors of 16 lanes.

Numba vectorises a sum only under `fastmath`, which orders the additions by the processor's vector
width. These fix the order, so workers with AVX2, AVX-512 and NEON draw the same topics.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 16

# Callers do not pass an intrinsic's first parameter, which Numba's annotations do not say.
intrinsic: Any = extending.intrinsic

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _data(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _load(builder: Any, data: Any, offset: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), align=4)


def _prefetch(builder: Any, data: Any, offset: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # read, keep, data


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


@intrinsic
def lane_sums(
    typing: Any, counts: Any, offset: Any, beta: Any, weights: Any, ahead: Any, sums: Any
) -> Any:
    """Set `sums[l]` to the sum of `(counts[offset + k] + beta) * weights[k]`, k = l mod 16.

    Only whole vectors are summed. The row at the offset `ahead` is fetched on the way.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count_data, weight_data, sum_data = (
            _data(context, builder, signature.args[i], args[i]) for i in (0, 3, 5)
        )
        betas = _spread(builder, args[2])
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        n_topics = context.make_array(signature.args[3])(context, builder, args[3]).nitems
        with cgutils.for_range(builder, builder.udiv(n_topics, n_topics.type(LANES))) as loop:
            at = builder.mul(loop.index, loop.index.type(LANES))
            _prefetch(builder, count_data, builder.add(args[4], at))
            row = _load(builder, count_data, builder.add(args[1], at), _INTS)
            smoothed = builder.fadd(builder.sitofp(row, _FLOATS), betas)
            term = builder.fmul(smoothed, _load(builder, weight_data, at, _FLOATS))
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), builder.bitcast(sum_data, _FLOATS.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.none(counts, types.intp, types.float32, weights, types.intp, sums), generate


@intrinsic
def pick_lane(typing: Any, sums: Any, u: Any) -> Any:
    """The lane that holds the fraction `u` of the total, and how far into that lane it falls."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shifted(vector: Any, by: int) -> Any:
            lanes = [lane - by if lane >= by else LANES for lane in range(LANES)]
            return builder.shuffle_vector(vector, _FLOATS(None), _INTS(lanes))

        data = _data(context, builder, signature.args[0], args[0])
        running = _load(builder, data, _INT(0), _FLOATS)
        for by in (1, 2, 4, 8):
            running = builder.fadd(running, shifted(running, by))
        target = builder.fmul(builder.extract_element(running, _INT(LANES - 1)), args[1])
        passed = builder.fcmp_ordered("<=", running, _spread(builder, target))
        bits = builder.zext(builder.bitcast(passed, ir.IntType(LANES)), _INT)
        lane = builder.ctpop(builder.and_(bits, _INT(2 ** (LANES - 1) - 1)))
        rest = builder.fsub(target, builder.extract_element(shifted(running, 1), lane))
        return context.make_tuple(builder, signature.return_type, [lane, rest])

    return types.Tuple([types.int32, types.float32])(sums, types.float32), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading `array[offset]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _prefetch(builder, _data(context, builder, signature.args[0], args[0]), args[1])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate
