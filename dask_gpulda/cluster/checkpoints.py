"""Checkpoints on any fsspec URL, written by the workers. `docs/formats.md` describes them."""

from __future__ import annotations

import re
import uuid
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.base.devices import to_host
from dask_gpulda.base.runner import Runner
from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.cluster.job import Sharding
from dask_gpulda.cluster.layout import Layout
from dask_gpulda.cluster.replicas import History, Saved, Suits
from dask_gpulda.cluster.schedule import Schedule, names
from dask_gpulda.cluster.state import Placed, State
from dask_gpulda.cluster.visit import Shard
from dask_gpulda.errors import StorageError
from dask_gpulda.sampling.averaging import Averaging, SampleSum, Slab, joined
from dask_gpulda.sampling.prior_values import Priors

FORMAT, VERSION = "dask-gpulda checkpoint", 3
_KEPT = 2


def _write_shard(folder: Folder, index: int, shard: Shard) -> dict[str, Any]:
    states = enumerate(shard.states)
    return {
        "chunks": [folder.write(f"shard-{index}-chunk-{i}", to_host(state)) for i, state in states],
        "totals": folder.write(f"shard-{index}-totals", shard.totals),
    }


def _read_shard(folder: Folder, files: dict[str, Any]) -> Shard:
    return Shard([folder.read(name) for name in files["chunks"]], folder.read(files["totals"]))


def _write_sum(folder: Folder, block: int, total: SampleSum) -> dict[str, Any]:
    slabs = [
        [
            folder.write(f"sum-{block}-{index}-{name}", to_host(array))
            for name, array in slab._asdict().items()
        ]
        for index, slab in enumerate(total.slabs)
    ]
    return {"slabs": slabs, "weight": total.weight}


def _read_sum(
    folder: Folder, parts: list[dict[str, Any]], edges: list[int], n_topics: int
) -> SampleSum:
    """A block's sum, which was saved in a part for each two `edges`."""
    sums = [
        SampleSum(tuple(Slab(*map(folder.read, files)) for files in part["slabs"]), part["weight"])
        for part in parts
    ]
    return sums[0] if len(sums) == 1 else joined(sums, edges, n_topics)


def _write_layout(folder: Folder, layout: Layout) -> dict[str, Any]:
    slots = folder.write("slots", layout.slots)
    return {"chunks": layout.chunks, "slots": slots, "sampled_edges": layout.block_edges}


def _read_layout(folder: Folder, saved: dict[str, Any], schedule_name: str) -> Layout:
    chunks = [[(first, end) for first, end in shard] for shard in saved["chunks"]]
    edges, schedule = tuple(saved["sampled_edges"]), Schedule(schedule_name, len(chunks))
    schedule = replace(schedule, lag=(len(edges) - 1) // schedule.ring_size)
    return Layout(schedule, chunks, folder.read(saved["slots"]), edges)


def _cannot_share(probe: Folder, name: str) -> str | None:
    try:
        probe.read(name)
        probe.write("reply", uuid.uuid4().hex)
    except StorageError as error:
        return str(error)
    return None


def check_shared(runner: Runner, root: Folder) -> None:
    """Refuse a URL at which some worker does not see this process's files, or cannot write."""
    probe = root / f"probe-{uuid.uuid4().hex}"
    try:
        answers = runner.ask(partial(_cannot_share, probe, probe.write("probe", 0)))
    finally:
        with suppress(StorageError):
            probe.remove()
    for worker, problem in answers.items():
        if problem:
            raise StorageError(
                f"checkpoint_dir {root} is not shared with worker {worker} ({problem}); "
                "use a bucket, or a volume that the client and all workers mount at one path"
            )


def _sweeps(fit: Folder) -> list[int]:
    """The sweeps for which a checkpoint was at least begun, latest first."""
    matches = (re.fullmatch(r"sweep-(\d+)", name) for name in fit.names())
    return sorted((int(match[1]) for match in matches if match), reverse=True)


def _at(fit: Folder, sweep: int) -> Folder:
    return fit / f"sweep-{sweep:08d}"


def _finished(fit: Folder, max_iter: int) -> list[int]:
    return [s for s in _sweeps(fit) if s <= max_iter and MANIFEST in _at(fit, s).names()]


def _fit_folder(root: Folder, fingerprint: str, seed: int, n_shards: int) -> Folder:
    return root / f"{fingerprint}-seed-{seed}-shards-{n_shards}"


def _saved_layout(fit: Folder, schedule_name: str) -> tuple[Layout | None, int]:
    """The layout of the latest whole checkpoint, and the version of its format."""
    for sweep in _sweeps(fit):
        folder = _at(fit, sweep)
        with suppress(DamagedError):
            if MANIFEST in folder.names():
                content = folder.manifest(FORMAT, VERSION)
                return _read_layout(folder, content["layout"], schedule_name), content["version"]
    return None, VERSION


class Unfinished(NamedTuple):
    """What a fit has to keep to, if it is to resume the checkpoints of another."""

    seed: int
    #: With its schedule and shards settled.
    sharding: Sharding
    #: Their states mean nothing under another release's layout.
    layout: Layout | None
    #: Of their format.
    version: int


def find(
    root: Folder,
    fingerprint: Callable[[str], str],
    seed: int | None,
    sharding: Sharding,
    max_iter: int,
) -> Unfinished | None:
    """The furthest fit here that agrees with the seed, schedule and shards that are given.

    `fingerprint` gives the fit's own under the schedule of each name.
    """
    found, fingerprint = [], cache(fingerprint)
    for name in root.names():
        if not (match := re.fullmatch(r"(\w+)-seed-(\d+)-shards-(\d+)", name)):
            continue
        its_seed, n_shards = int(match[2]), int(match[3])
        if seed not in (None, its_seed) or sharding.n_shards not in (None, n_shards):
            continue
        for schedule in names(n_shards):
            if sharding.schedule in ("auto", schedule) and fingerprint(schedule) == match[1]:
                furthest = _finished(root / name, max_iter)[:1]
                found.append((furthest, its_seed, n_shards, schedule, name))
    if not found:
        return None
    _, its_seed, n_shards, schedule, name = max(found)
    settled = replace(sharding, schedule=schedule, n_shards=n_shards)
    return Unfinished(its_seed, settled, *_saved_layout(root / name, schedule))


class Checkpoints:
    """One fit's last two checkpoints, in a folder named for its data and settings.

    An identical fit may be at work in the same folder. It writes the same files, but it also tidies
    away what it has left behind, which may be what this fit is writing or reading.
    """

    durable = True

    def __init__(
        self,
        root: Folder,
        *,
        fingerprint: str,
        seed: int,
        layout: Layout,
        max_iter: int,
        samples: Averaging | None,
    ) -> None:
        self._fit = _fit_folder(root, fingerprint, seed, layout.schedule.n_shards)
        self._layout, self._max_iter = layout, max_iter
        self._burn_in = samples.burn_in if samples else None
        #: The sweeps whose checkpoints are damaged, or do not suit this fit.
        self._unusable: set[int] = set()
        self._begun = set(_sweeps(self._fit))

    def _overtaken(self, sweep: int) -> bool:
        """Whether an identical fit has gone past `sweep` since this one began."""
        return any(later > sweep for later in set(_sweeps(self._fit)) - self._begun)

    def save(self, placed: Placed, state: State, history: History) -> None:
        runner, folder = placed.runner, _at(self._fit, state.sweep)
        try:
            planned = [
                runner.task(_write_shard, folder, index, state.shards[index], on=worker)
                for index, worker in enumerate(placed.workers)
            ]
            planned += [
                runner.task(_write_sum, folder, block, total, on=placed.block_workers[block])
                for block, total in enumerate(state.sums)
            ]
            files, coefficients = runner.fetch(planned), state.priors.coefficients
            content: dict[str, Any] = {
                "sweep": state.sweep,
                "doc_topic_prior": state.priors.doc_topic.tolist(),
                "topic_word_prior": state.priors.topic_word,
                "coefficients": None
                if coefficients is None
                else folder.write("coefficients", coefficients),
                "history": history,
                "layout": _write_layout(folder, self._layout),
                "shards": files[: len(state.shards)],
                "burn_in": self._burn_in,
                "sums": files[len(state.shards) :],
            }
            folder.commit(FORMAT, VERSION, content)
        except StorageError as error:
            with suppress(StorageError):
                whole = MANIFEST in folder.names()
                if (whole and state.sweep not in self._unusable) or self._overtaken(state.sweep):
                    return
                if not whole:
                    folder.remove()
            raise StorageError(
                f"the checkpoint of sweep {state.sweep} failed, and earlier ones are kept: {error}"
            ) from error
        self._unusable.discard(state.sweep)
        kept = [s for s in _finished(self._fit, state.sweep) if s not in self._unusable][:_KEPT]
        for sweep in _sweeps(self._fit):
            if sweep < state.sweep and sweep not in kept:
                with suppress(StorageError):  # a leftover wastes only space
                    _at(self._fit, sweep).remove()

    def load(self, placed: Placed, suits: Suits) -> Saved | None:
        while found := set(_finished(self._fit, self._max_iter)) - self._unusable:
            sweep = max(found)
            try:
                if saved := self._read(placed, sweep, suits):
                    return saved
            except DamagedError as error:
                if not self._overtaken(sweep):
                    warnings.warn(f"passing over a checkpoint: {error}", stacklevel=2)
            self._unusable.add(sweep)
        return None

    def _read(self, placed: Placed, sweep: int, suits: Suits) -> Saved | None:
        """The checkpoint, unless this fit would have ended before it, or averages other samples."""
        runner, folder = placed.runner, _at(self._fit, sweep)
        content = folder.manifest(FORMAT, VERSION)
        _read_layout(folder, content["layout"], placed.schedule.name)  # to see that it is whole
        if not suits(sweep, content["history"]):
            return None
        sums = []
        # Format 1 has no sums. It is resumed all the same, and the average begins there.
        if self._burn_in is not None and sweep > self._burn_in and content["version"] > 1:
            if content["burn_in"] != self._burn_in:
                return None
            sums = content["sums"]
        shards = zip(content["shards"], placed.workers, strict=True)
        planned = [runner.task(_read_shard, folder, files, on=worker) for files, worker in shards]
        # Format 2 may have a block's sum in several parts.
        edges = content["layout"].get("stored_edges", self._layout.block_edges)
        firsts = range(0, len(sums) + 1, len(sums) // placed.schedule.n_blocks or 1)
        for (first, end), worker in zip(pairwise(firsts), placed.block_workers, strict=False):
            parts = sums[first:end], edges[first : end + 1], placed.settings.n_topics
            planned.append(runner.task(_read_sum, folder, *parts, on=worker))
        refs, n_shards = runner.run(planned)[0], len(placed.workers)
        priors = Priors(np.array(content["doc_topic_prior"]), content["topic_word_prior"])
        if file := content.get("coefficients"):
            priors = priors._replace(coefficients=folder.read(file))
        return Saved(State(sweep, refs[:n_shards], [], priors, refs[n_shards:]), content["history"])
