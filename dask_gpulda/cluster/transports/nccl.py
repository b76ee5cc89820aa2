"""Counts go from GPU to GPU by NCCL, on a stream of its own. Only events order the two streams.

The host queues epochs ahead of the device, so it cannot look at a block to see how small it packs.
Each block's size on the wire is fixed for the window from its words' totals instead: a word with
`n` tokens has at most `n` counts above 0, and `n / 256` that do not fit a byte.
"""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import NamedTuple

import cupy
import numpy as np

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster import wire
from dask_gpulda.cluster.transports.communicator import Communicator
from dask_gpulda.cluster.transports.links import Move, Term, Wait
from dask_gpulda.cluster.transports.member import Member
from dask_gpulda.cluster.visit import Counts

#: By its bytes, the type of a narrow count.
_NARROW = np.dtype(np.uint8), np.dtype(np.uint8), np.dtype(np.int16)


class _Form(NamedTuple):
    """A block on the wire, as in `wire.Packed`. With both at 0, it goes as it is."""

    narrow_bytes: int = 0
    n_listed: int = 0


def _smallest_form(counts: Counts) -> _Form:
    array = counts.word_topic
    if not 0 < array.size < 2**31:
        return _Form()
    totals = to_host(array.sum(axis=1, dtype=np.int64))
    forms = [
        _Form(narrow_bytes, int(np.minimum(totals // least_listed, array.shape[1]).sum()))
        for narrow_bytes, least_listed in enumerate((1, 2**8, 2**15))
    ]
    each_listed = 4 + array.itemsize
    n_bytes, form = min((f.narrow_bytes * array.size + f.n_listed * each_listed, f) for f in forms)
    return form if n_bytes < array.nbytes else _Form()


class _Parcel:
    """The arrays in which one block travels. A packed block is one, since each is a round trip."""

    def __init__(self, counts: Counts, form: _Form) -> None:
        self._flat, self._total, self._packed = counts.word_topic.ravel(), counts.total, any(form)
        self.arrays = [array for array in (self._flat, self._total) if array.size]
        if self._packed:
            # The widest types come first, so that every field is aligned.
            n_narrow, narrow = form.narrow_bytes and self._flat.size, _NARROW[form.narrow_bytes]
            types = self._total.dtype, self._flat.dtype, np.dtype(np.int32), narrow
            lengths = len(self._total), form.n_listed, form.n_listed, n_narrow
            ends = list(accumulate(n * t.itemsize for n, t in zip(lengths, types, strict=True)))
            self.arrays = [whole := cupy.empty(ends[-1], np.uint8)]
            self._sums, self._extra, self._where, self._low = (
                whole[first:end].view(dtype)
                for (first, end), dtype in zip(pairwise([0, *ends]), types, strict=True)
            )

    def pack(self) -> None:
        if self._packed:
            self._sums[...] = self._total
            # Unused places in the list add zero, each to another count.
            self._where[...], self._extra[...] = cupy.arange(len(self._where), dtype=np.int32), 0
            least, most = wire.narrow_range(self._low)
            twin("cuda").packing.split(self._flat, least, most, self._low, self._where, self._extra)

    def unpack(self) -> None:
        if self._packed:
            self._total[...] = self._sums
            self._flat[...] = self._low if len(self._low) else 0
            if len(self._where):
                cupy.add.at(self._flat, self._where, self._extra)


class NcclLinks:
    """`Links` on one communicator, which `connect` makes and which lasts as long as the team."""

    def __init__(self, member: Member) -> None:
        self.rank, self._everyone = member.rank, list(range(member.n_ranks))
        self._nccl = Communicator(member)
        self._forms: dict[int, _Form] = {}

    def connect(self, connect_seconds: float, transfer_seconds: float) -> None:
        self._nccl.connect(connect_seconds, transfer_seconds)

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        forms = np.zeros((n_blocks, 2), np.int64)
        for block, counts in held.items():
            forms[block] = _smallest_form(counts)
        shared = cupy.asarray(forms)
        self._nccl.sum_over_all([shared])
        self._nccl.drain()
        self._forms = {block: _Form(*form) for block, form in enumerate(shared.tolist())}

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        leaving, arriving = self._parcels(sent), self._parcels(received)
        for _, parcel in leaving:
            parcel.pack()
        done = self._nccl.swap(
            [(rank, array) for rank, parcel in leaving for array in parcel.arrays],
            [(rank, array) for rank, parcel in arriving for array in parcel.arrays],
        )

        def wait() -> None:
            cupy.cuda.get_current_stream().wait_event(done)
            leaving.clear()  # only now may the current stream reuse their memory
            for _, parcel in arriving:
                parcel.unpack()

        return wait

    def add_up(self, terms: list[Term]) -> Wait:
        whole = [term for term in terms if term.ranks == self._everyone]
        partial = [term for term in terms if 1 < len(term.ranks) < len(self._everyone)]
        done = self._nccl.sum_over_all([array for term in whole for array in term.counts])
        in_use: list[Counts] = []
        if partial:
            done = self._add_up_among_some(partial, in_use)

        def wait() -> None:
            cupy.cuda.get_current_stream().wait_event(done)
            in_use.clear()

        return wait

    def finish(self) -> None:
        self._nccl.drain()
        self._forms = {}

    def close(self) -> None:
        self._nccl.close()

    def _parcels(self, moves: list[Move]) -> list[tuple[int, _Parcel]]:
        return [(m.rank, _Parcel(m.counts, self._forms.get(m.block, _Form()))) for m in moves]

    def _add_up_among_some(self, terms: list[Term], buffers: list[Counts]) -> cupy.cuda.Event:
        """NCCL sums only over all ranks. So each sums a part of the rows, and hands it round."""
        theirs, own, arriving = [], [], []
        for term in terms:
            parts = term.parts()
            mine = parts.pop(self.rank)
            for rank, part in parts.items():
                theirs.append((rank, part))
                own.append((rank, mine))
                arriving.append((rank, Counts(*map(cupy.empty_like, mine))))
        buffers += [counts for _, counts in arriving]
        self._nccl.swap(
            [(rank, array) for rank, counts in theirs for array in counts],
            [(rank, array) for rank, counts in arriving for array in counts],
        )
        with self._nccl.stream:
            for (_, mine), (_, other) in zip(own, arriving, strict=True):
                mine.add(other)
        # Every rank has summed the totals for itself.
        return self._nccl.swap(
            [(rank, counts.word_topic) for rank, counts in own],
            [(rank, counts.word_topic) for rank, counts in theirs],
        )
