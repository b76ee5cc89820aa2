"""Instructions that Numba lacks: vector arithmetic in 16 lanes, prefetches and atomic additions.

Numba vectorises a sum only under `fastmath`, which orders the additions by the processor's vector
width. These fix the order, so workers with AVX2, AVX-512 and NEON draw the same topics.

Offsets count an array's items from its start, whatever its shape.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils

LANES = 16
_WRITTEN_OUT = 8 * LANES

#: An unsigned index spares Numba its test for a negative one.
U64: Any = np.uint64

# Callers do not pass an intrinsic's first parameter, which Numba's annotations do not say.
intrinsic: Any = extending.intrinsic

#: Compiles a helper of a kernel. It allocates nothing, so `_nrt=False` can spare it the atomic
#: counting of its arrays' owners, which would cost more than its work.
inlined: Any = njit(error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


def _data(context: Any, builder: Any, signature: Any, args: Any, index: int) -> Any:
    """A pointer to the start of the array `args[index]`."""
    return context.make_array(signature.args[index])(context, builder, args[index]).data


def _item(context: Any, builder: Any, signature: Any, args: Any, index: int) -> Any:
    """A pointer into the array `args[index]`, at the offset that follows it in `args`."""
    return builder.gep(_data(context, builder, signature, args, index), [args[index + 1]])


def _vector_at(builder: Any, item: Any, offset: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(item, [offset]), vector.as_pointer())


def _load(builder: Any, item: Any, offset: Any, vector: Any) -> Any:
    return builder.load(_vector_at(builder, item, offset, vector), align=1)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


@njit
def aligned_zeros(size: int) -> np.ndarray:
    """Floats whose vectors do not straddle cache lines."""
    spare = np.zeros(size + LANES, np.float32)
    first = np.int64(-(spare.ctypes.data // 4) % LANES)
    return spare[first : first + size]


def _first_lanes(builder: Any, n: Any) -> Any:
    """A mask of the first `n` lanes."""
    lanes = _INTS(list(range(LANES)))
    return builder.icmp_signed("<", lanes, _spread(builder, builder.trunc(n, _INT)))


def _load_first(builder: Any, item: Any, offset: Any, n: Any) -> Any:
    """`n` integers, and zeros in the other lanes, whose memory is not touched."""
    arguments = (
        _vector_at(builder, item, offset, _INTS),
        _INT(4),
        _first_lanes(builder, n),
        _INTS(None),
    )
    kind = ir.FunctionType(_INTS, [argument.type for argument in arguments])
    name = "llvm.masked.load.v16i32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def lane_sums(
    typing: Any,
    counts: Any,
    first_count: Any,
    weights: Any,
    first_weight: Any,
    sums: Any,
    first_sum: Any,
    size: Any,
    beta: Any,
) -> Any:
    """Write each lane's running sum of `(counts + beta) * weights`, for `size` of them.

    The weights must be padded with zeros to whole vectors.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count, weight, out = (_item(context, builder, signature, args, i) for i in (0, 2, 4))
        size, betas = args[6], _spread(builder, args[7])
        total = cgutils.alloca_once_value(builder, _FLOATS(None))

        def add(counts: Any, at: Any) -> None:
            smoothed = builder.fadd(builder.sitofp(counts, _FLOATS), betas)
            terms = builder.fmul(smoothed, _load(builder, weight, at, _FLOATS))
            _accumulate(builder, total, terms, out, at)

        last = builder.and_(builder.sub(size, size.type(1)), size.type(-LANES))
        # A short row is written out, since a loop's own instructions would be a third of its work.
        with ExitStack() as nested:
            for at in map(size.type, range(0, _WRITTEN_OUT, LANES)):
                nested.enter_context(builder.if_then(builder.icmp_signed("<", at, last)))
                add(_load(builder, count, at, _INTS), at)
            first, step = size.type(_WRITTEN_OUT), size.type(LANES)
            with cgutils.for_range_slice(builder, first, last, step) as (at, _):
                add(_load(builder, count, at, _INTS), at)
        add(_load_first(builder, count, last, builder.sub(size, last)), last)
        return context.get_dummy_value()

    index = types.intp
    return types.none(counts, index, weights, index, sums, index, index, types.float32), generate


def _accumulate(builder: Any, total: Any, vector: Any, sums: Any, offset: Any) -> None:
    running = builder.fadd(builder.load(total), vector)
    builder.store(running, total)
    builder.store(running, _vector_at(builder, sums, offset, _FLOATS), align=4)


def _gather(builder: Any, floats: Any, offsets: Any) -> Any:
    """The floats at the 16 offsets that `offsets` points to."""
    vector = _FLOATS(None)
    for lane in range(LANES):
        # An atomic load is not merged with its neighbours, from which it would be slow to extract.
        offset = builder.load_atomic(builder.gep(offsets, [_INT(lane)]), "monotonic", align=2)
        value = builder.load(builder.gep(floats, [builder.zext(offset, ir.IntType(64))]))
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


@intrinsic
def head_sums(
    typing: Any,
    topics: Any,
    excess: Any,
    first: Any,
    size: Any,
    weights: Any,
    first_weight: Any,
    old: Any,
    own_weight: Any,
    sums: Any,
    first_sum: Any,
) -> Any:
    """Write each lane's running sum of `excess * weights[topics]`.

    The topic `old` has one count less, and `own_weight`. Returns the offset of the last sums.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero, step = args[2].type(0), args[2].type(LANES)
        topic = builder.gep(_data(context, builder, signature, args, 0), [args[2]])
        count, weight, out = (_item(context, builder, signature, args, i) for i in (1, 4, 8))
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        olds, own_weights = _spread(builder, args[6]), _spread(builder, args[7])
        # An empty head still writes its zeros.
        end = builder.select(builder.icmp_signed(">", args[3], zero), args[3], step)
        with cgutils.for_range_slice(builder, zero, end, step) as (at, _):
            inside = _first_lanes(builder, builder.sub(args[3], at))
            counts = _load(builder, count, at, _FLOATS)
            terms = builder.fmul(counts, _gather(builder, weight, builder.gep(topic, [at])))
            ks = builder.zext(_load(builder, topic, at, _SHORTS), _INTS)
            own = builder.fmul(builder.fsub(counts, _FLOATS([1.0] * LANES)), own_weights)
            term = builder.select(builder.icmp_signed("==", ks, olds), own, terms)
            _accumulate(builder, total, builder.select(inside, term, _FLOATS(None)), out, at)
        return builder.add(args[9], builder.and_(builder.sub(end, step.type(1)), step.type(-LANES)))

    index = types.intp
    return index(
        topics, excess, index, index, weights, index, types.int32, types.float32, sums, index
    ), generate


@intrinsic
def lanes_above(typing: Any, counts: Any, offset: Any, floor: Any) -> Any:
    """A bit for each of 16 counts that passes `floor`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _load(builder, _item(context, builder, signature, args, 0), _INT(0), _INTS)
        above = builder.icmp_signed(">", vector, _spread(builder, args[2]))
        return builder.zext(builder.bitcast(above, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(counts, types.intp, types.int32), generate


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set, of which there must be one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic
def pick_lane(typing: Any, sums: Any, offset: Any, u: Any, beyond: Any) -> Any:
    """Where the fraction `u` falls in a vector's weights, followed by one more weight, `beyond`.

    Returns the lane, how far into it, and whether that is in the vector at all.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shifted(vector: Any, by: int) -> Any:
            lanes = [lane - by if lane >= by else LANES for lane in range(LANES)]
            return builder.shuffle_vector(vector, _FLOATS(None), _INTS(lanes))

        running = _load(builder, _item(context, builder, signature, args, 0), _INT(0), _FLOATS)
        for by in (1, 2, 4, 8):
            running = builder.fadd(running, shifted(running, by))
        total = builder.extract_element(running, _INT(LANES - 1))
        target = builder.fmul(builder.fadd(total, args[3]), args[2])
        passed = builder.fcmp_ordered("<=", running, _spread(builder, target))
        bits = builder.zext(builder.bitcast(passed, ir.IntType(LANES)), _INT)
        lane = builder.ctpop(builder.and_(bits, _INT(2 ** (LANES - 1) - 1)))
        rest = builder.fsub(target, builder.extract_element(shifted(running, 1), lane))
        inside = builder.fcmp_ordered("<", target, total)
        return context.make_tuple(builder, signature.return_type, [lane, rest, inside])

    found = types.Tuple([types.int32, types.float32, types.boolean])
    return found(sums, types.intp, types.float32, types.float32), generate


@intrinsic
def choose(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two values, without the branch that the compiler would make of a random condition."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return if_true(types.boolean, if_true, if_true), generate


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, array: Any, offset: Any, to_write: Any) -> Any:
    """Start loading an item into the cache. `to_write` takes it from the other cores' caches."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_item(context, builder, signature, args, 0), cgutils.voidptr_t)
        keep, is_data = _INT(3), _INT(1)
        builder.call(function, [address, _INT(int(to_write.literal_value)), keep, is_data])
        return context.get_dummy_value()

    return types.none(array, types.intp, to_write), generate


@intrinsic
def atomic_add(typing: Any, array: Any, offset: Any, change: Any) -> Any:
    """Add to an integer that other threads may add to, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = _item(context, builder, signature, args, 0)
        return builder.atomic_rmw("add", item, args[2], "monotonic")

    return array.dtype(array, types.intp, array.dtype), generate
