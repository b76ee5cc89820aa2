"""Instructions that Numba lacks: vector arithmetic in 16 lanes, prefetches and atomic additions.

Numba vectorises a sum only under `fastmath`, which orders the additions by the processor's vector
width. These fix the order, so workers with AVX2, AVX-512 and NEON draw the same topics.

Offsets count an array's items from its start, whatever its shape.
"""

from __future__ import annotations

from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils

LANES = 16
_WRITTEN_OUT = 8 * LANES

#: How many draws `pick_lanes` makes.
PICKED_AT_ONCE = 8

#: `head_sums` fetches a head's cache lines so far ahead, and its caller fetches the first ones.
HEAD_LINES_AHEAD = 5

#: An unsigned index spares Numba its test for a negative one.
U64: Any = np.uint64

# Callers do not pass an intrinsic's first parameter, which Numba's annotations do not say.
intrinsic: Any = extending.intrinsic

# Neither kernels nor their helpers allocate, so `_nrt=False` can spare them the atomic counting of
# their arrays' owners. Wrappers that nothing calls would only take time to compile.
_OPTIONS: Any = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

#: Compiles a function that Python calls.
kernel: Any = njit(nogil=True, cache=True, **_OPTIONS)

#: Compiles a helper, which only kernels can call.
inlined: Any = njit(forceinline=True, **_OPTIONS | {"no_cpython_wrapper": True})

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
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


def _prefetch(builder: Any, item: Any, to_write: bool) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    address, keep, is_data = builder.bitcast(item, cgutils.voidptr_t), _INT(3), _INT(1)
    builder.call(function, [address, _INT(int(to_write)), keep, is_data])


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


@extending.register_jitable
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

    The weights must be padded with zeros to whole vectors. Sums begin one vector after `first_sum`,
    so that each lies where the terms that follow it do.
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
    after = builder.add(offset, offset.type(LANES))
    builder.store(running, _vector_at(builder, sums, after, _FLOATS), align=4)


@intrinsic
def weight_sums(
    typing: Any, weights: Any, first_weight: Any, sums: Any, first_sum: Any, width: Any
) -> Any:
    """Like `lane_sums`, but of the weights alone."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        weight, out = (_item(context, builder, signature, args, i) for i in (0, 2))
        total, width = cgutils.alloca_once_value(builder, _FLOATS(None)), args[4]
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (at, _):
            _accumulate(builder, total, _load(builder, weight, at, _FLOATS), out, at)
        return context.get_dummy_value()

    return types.none(weights, types.intp, sums, types.intp, types.intp), generate


def _gather(builder: Any, floats: Any, offsets: Any, mask: Any) -> Any:
    """The floats at the 16 offsets that `offsets` points to, of which only `mask`'s bits count."""
    vector = _FLOATS(None)
    for lane in range(LANES):
        # An atomic load is not merged with its neighbours, from which it would be slow to extract.
        bits = builder.load_atomic(builder.gep(offsets, [_INT(lane)]), "monotonic", align=4)
        offset = builder.zext(builder.and_(bits, mask), ir.IntType(64))
        vector = builder.insert_element(
            vector, builder.load(builder.gep(floats, [offset])), _INT(lane)
        )
    return vector


@intrinsic
def head_sums(
    typing: Any,
    entries: Any,
    first_entry: Any,
    weights: Any,
    first_weight: Any,
    sums: Any,
    first_sum: Any,
    n_entries: Any,
    topic_bits: Any,
    old: Any,
) -> Any:
    """Like `lane_sums`, but of `excess * weights[topic]` for the entries of `heads.py`.

    The topic `old` has one count less. Returns the offset of the lanes' totals.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry, weight, out = (_item(context, builder, signature, args, i) for i in (0, 2, 4))
        size, shifts, olds = args[6], _spread(builder, args[7]), _spread(builder, args[8])
        mask = builder.sub(builder.shl(_INT(1), args[7]), _INT(1))
        zero, step = size.type(0), size.type(LANES)
        total = cgutils.alloca_once_value(builder, _FLOATS(None))
        # An empty head still writes its zeros.
        end = builder.select(builder.icmp_signed(">", size, zero), size, step)
        with cgutils.for_range_slice(builder, zero, end, step) as (at, _):
            here = builder.gep(entry, [at])
            _prefetch(builder, builder.gep(here, [_INT(HEAD_LINES_AHEAD * LANES)]), to_write=False)
            weights, packed = (
                _gather(builder, weight, here, mask),
                _load(builder, here, zero, _INTS),
            )
            own = builder.icmp_signed("==", builder.and_(packed, _spread(builder, mask)), olds)
            others = builder.sub(builder.lshr(packed, shifts), builder.zext(own, _INTS))
            inside = _first_lanes(builder, builder.sub(size, at))
            counts = builder.sitofp(builder.select(inside, others, _INTS(None)), _FLOATS)
            _accumulate(builder, total, builder.fmul(counts, weights), out, at)
        width = builder.and_(builder.add(end, size.type(LANES - 1)), size.type(-LANES))
        return builder.add(args[5], width)

    index, small = types.intp, types.int32
    return types.uint64(entries, index, weights, index, sums, index, index, small, small), generate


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
def pick_lane(typing: Any, sums: Any, offset: Any, fraction: Any, more: Any) -> Any:
    """Where a `fraction` of a vector's total, plus `more`, falls among its weights.

    Returns the lane, or 16 if it is past them, how far into the lane, and the total.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def shifted(vector: Any, by: int) -> Any:
            lanes = [lane - by if lane >= by else LANES for lane in range(LANES)]
            return builder.shuffle_vector(vector, _FLOATS(None), _INTS(lanes))

        running = _load(builder, _item(context, builder, signature, args, 0), _INT(0), _FLOATS)
        for by in (1, 2, 4, 8):
            running = builder.fadd(running, shifted(running, by))
        total = builder.extract_element(running, _INT(LANES - 1))
        target = builder.fadd(builder.fmul(total, args[2]), args[3])
        passed = builder.fcmp_ordered("<=", running, _spread(builder, target))
        lane = builder.ctpop(builder.zext(builder.bitcast(passed, ir.IntType(LANES)), _INT))
        before = builder.extract_element(shifted(running, 1), builder.and_(lane, _INT(LANES - 1)))
        found = [lane, builder.fsub(target, before), total]
        return context.make_tuple(builder, signature.return_type, found)

    found = types.Tuple([types.uint32, types.float32, types.float32])
    return found(sums, types.intp, types.float32, types.float32), generate


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """The columns of eight vectors of eight, by swapping ever smaller squares."""
    rows, mask = list(rows), ir.VectorType(_INT, 8)
    for side in (4, 2, 1):
        left = [8 + i - side if i & side else i for i in range(8)]
        right = [i + side for i in left]
        for upper in (i for i in range(8) if not i & side):
            pair = rows[upper], rows[upper + side]
            rows[upper] = builder.shuffle_vector(*pair, mask(left))
            rows[upper + side] = builder.shuffle_vector(*pair, mask(right))
    return rows


@intrinsic
def pick_lanes(
    typing: Any,
    sums: Any,
    first: Any,
    offsets: Any,
    fractions: Any,
    beyond: Any,
    lanes: Any,
    rests: Any,
) -> Any:
    """Eight of `pick_lane` at once, with the items from `first` on of the last five arrays.

    Each fraction is of a vector's total and one more weight, which lies `beyond` the vector.
    """
    floats, ints = (ir.VectorType(kind, PICKED_AT_ONCE) for kind in (ir.FloatType(), _INT))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, zero = _data(context, builder, signature, args, 0), _INT(0)
        offset, fraction, more, lane_out, rest_out = (
            builder.gep(_data(context, builder, signature, args, i), [args[1]]) for i in range(2, 7)
        )
        places = [builder.load(builder.gep(offset, [_INT(i)])) for i in range(PICKED_AT_ONCE)]
        vectors = [builder.gep(data, [place]) for place in places]
        by_lane = []
        for half in (0, 8):
            by_lane += _transposed(
                builder, [_load(builder, v, _INT(half), floats) for v in vectors]
            )
        running = list(accumulate(by_lane, builder.fadd))
        total = builder.fadd(running[-1], _load(builder, more, zero, floats))
        target = builder.fmul(total, _load(builder, fraction, zero, floats))
        lane, before = ints(None), floats(None)
        for so_far in running:
            passed = builder.fcmp_ordered("<=", so_far, target)
            lane = builder.add(lane, builder.zext(passed, ints))
            before = builder.select(passed, so_far, before)
        builder.store(lane, _vector_at(builder, lane_out, zero, ints), align=4)
        rest = builder.fsub(target, before)
        builder.store(rest, _vector_at(builder, rest_out, zero, floats), align=4)
        return context.get_dummy_value()

    return types.none(sums, types.intp, offsets, fractions, beyond, lanes, rests), generate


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
        _prefetch(builder, _item(context, builder, signature, args, 0), to_write.literal_value)
        return context.get_dummy_value()

    return types.none(array, types.intp, to_write), generate


@intrinsic
def atomic_add(typing: Any, array: Any, offset: Any, change: Any) -> Any:
    """Add to an integer that other threads may add to, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = _item(context, builder, signature, args, 0)
        return builder.atomic_rmw("add", item, args[2], "monotonic")

    return array.dtype(array, types.intp, array.dtype), generate
