"""Counts go from worker to worker by Dask's own comms, packed, while the next block is sampled."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import array_module, device_of, on_gpu
from dask_gpulda.cluster import tasks
from dask_gpulda.cluster.transports.links import Move, Term, Wait
from dask_gpulda.cluster.transports.member import Member
from dask_gpulda.cluster.visit import Counts

#: A block leaves and another arrives, for each of the two epochs that may be under way.
_THREADS = 4


class PeerLinks:
    """`Links` on threads that pack and unpack, so that the sampling thread does neither."""

    def __init__(self, member: Member) -> None:
        self._member, self.rank = member, member.rank
        self._threads = ThreadPoolExecutor(_THREADS, "gpulda-peer")
        self._steps = itertools.count()

    def announce(self, held: dict[int, Counts], n_blocks: int) -> None:
        """Each message says for itself how it is packed."""

    def exchange(self, sent: list[Move], received: list[Move]) -> Wait:
        member, step = self._member, next(self._steps)
        jobs = [self._start(self._send, move.counts, f"{step} {move.shard}") for move in sent]
        for move in received:
            arriving = member.fetch(move.rank, f"{step} {move.shard}")
            jobs.append(self._start(self._receive, move.counts, arriving))
        return partial(self._wait, jobs)

    def add_up(self, terms: list[Term]) -> Wait:
        step = next(self._steps)
        jobs = [
            self._start(self._add_up, term.counts, term, f"{step} {term.block}")
            for term in terms
            if len(term.ranks) > 1
        ]
        return partial(self._wait, jobs)

    def finish(self) -> None:
        """Every transfer has been waited for on the host."""

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _wait(self, jobs: list[Future]) -> None:
        self._member.check()
        for job in jobs:
            # Waiting for a block to be taken keeps the model from piling up at a slow worker.
            if taken := self._member.wait(job):
                self._member.wait(taken)

    def _start(self, job: Callable[..., Future | None], counts: Counts, *args: object) -> Future:
        """Run `job` on a thread, once the kernels that were queued before it are done."""
        array = counts.word_topic
        queued = array_module(array).cuda.get_current_stream().record() if on_gpu(array) else None

        def run() -> Future | None:
            if queued is not None:
                queued.synchronize()
            return job(counts, *args)

        self._member.check()
        return self._threads.submit(run)

    def _send(self, counts: Counts, tag: str) -> Future:
        with twin(device_of(counts.total)).memory.beside_transfers(urgent=True):
            block = counts.packed()
        return self._member.offer(tag, block)

    def _receive(self, counts: Counts, arriving: Future) -> None:
        block = self._member.wait(arriving)
        with twin(device_of(counts.total)).memory.beside_transfers(urgent=True):
            counts.fill(block)

    def _add_up(self, counts: Counts, term: Term, tag: str) -> None:
        """Each rank sums one part of the rows, and hands that sum to the others."""
        member, parts = self._member, term.parts()
        others = [rank for rank in term.ranks if rank != self.rank]
        terms = [member.fetch(rank, f"{tag} term {self.rank}") for rank in others]
        sums = [member.fetch(rank, f"{tag} sum {self.rank}") for rank in others]
        for rank in others:
            self._send(parts[rank], f"{tag} term {rank}")
        memory = twin(device_of(counts.total)).memory
        with memory.beside_transfers(urgent=True):
            own = parts[self.rank].wrapped()
        own = tasks.add([own, *map(member.wait, terms)])
        for rank in others:
            member.offer(f"{tag} sum {rank}", own)
        with memory.beside_transfers(urgent=True):
            parts[self.rank].fill(own)
        for rank, arriving in zip(others, sums, strict=True):
            self._receive(parts[rank], arriving)
