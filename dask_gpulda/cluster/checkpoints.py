"""Checkpoints on any fsspec URL, written by the workers. `docs/formats.md` describes them."""

from __future__ import annotations

import re
import uuid
import warnings
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_gpulda.base.devices import to_host
from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.cluster.plan import Layout
from dask_gpulda.cluster.replicas import History, Saved
from dask_gpulda.cluster.runner import Runner
from dask_gpulda.cluster.state import Placed
from dask_gpulda.cluster.visit import Shard
from dask_gpulda.cluster.window import Position
from dask_gpulda.errors import StorageError
from dask_gpulda.sampling.averaging import Averaging, Slab, Sum
from dask_gpulda.sampling.protocol import Priors

FORMAT, VERSION = "dask-gpulda checkpoint", 2
_KEPT = 2


def _write_shard(folder: Folder, index: int, shard: Shard) -> dict[str, Any]:
    states = enumerate(shard.states)
    return {
        "chunks": [folder.write(f"shard-{index}-chunk-{i}", to_host(state)) for i, state in states],
        "totals": folder.write(f"shard-{index}-totals", shard.totals),
    }


def _read_shard(folder: Folder, files: dict[str, Any]) -> Shard:
    return Shard([folder.read(name) for name in files["chunks"]], folder.read(files["totals"]))


def _write_sum(folder: Folder, block: int, total: Sum) -> dict[str, Any]:
    slabs = [
        [
            folder.write(f"sum-{block}-{index}-{name}", to_host(array))
            for name, array in slab._asdict().items()
        ]
        for index, slab in enumerate(total.slabs)
    ]
    return {"slabs": slabs, "weight": total.weight}


def _read_sum(folder: Folder, saved: dict[str, Any]) -> Sum:
    return Sum(tuple(Slab(*map(folder.read, files)) for files in saved["slabs"]), saved["weight"])


def _write_layout(folder: Folder, layout: Layout) -> dict[str, Any]:
    return {**vars(layout), "slots": folder.write("slots", layout.slots)}


def _read_layout(folder: Folder, saved: dict[str, Any]) -> Layout:
    chunks = [[(first, end) for first, end in shard] for shard in saved["chunks"]]
    edges = tuple(saved["stored_edges"]), tuple(saved["sampled_edges"])
    return Layout(chunks, folder.read(saved["slots"]), *edges)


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


def _saved_layout(fit: Folder) -> Layout | None:
    for sweep in _sweeps(fit):
        folder = _at(fit, sweep)
        with suppress(DamagedError):
            if MANIFEST in folder.names():
                return _read_layout(folder, folder.manifest(FORMAT, VERSION)["layout"])
    return None


class Found(NamedTuple):
    """What a fit has to keep to, if it is to resume the checkpoints of another."""

    seed: int
    n_shards: int
    #: Their states mean nothing under another release's layout.
    layout: Layout | None


def find(
    root: Folder, fingerprint: str, seed: int | None, n_shards: int | None, max_iter: int
) -> Found | None:
    """The furthest fit here that agrees with the seed and shards, as far as those are given."""
    found = []
    for name in root.names():
        if match := re.fullmatch(rf"{fingerprint}-seed-(\d+)-shards-(\d+)", name):
            choice = int(match[1]), int(match[2])
            if seed in (None, choice[0]) and n_shards in (None, choice[1]):
                found.append((_finished(root / name, max_iter)[:1], choice))
    if not found:
        return None
    _, choice = max(found)
    return Found(*choice, _saved_layout(_fit_folder(root, fingerprint, *choice)))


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
        n_shards: int,
        max_iter: int,
        samples: Averaging | None,
    ) -> None:
        self._fit = _fit_folder(root, fingerprint, seed, n_shards)
        self._max_iter = max_iter
        self._burn_in = samples.burn_in if samples else None
        #: The sweeps whose checkpoints are damaged, or lack the samples that this fit averages.
        self._unusable: set[int] = set()
        self._begun = set(_sweeps(self._fit))

    def _overtaken(self, sweep: int) -> bool:
        """Whether an identical fit has gone past `sweep` since this one began."""
        return any(later > sweep for later in set(_sweeps(self._fit)) - self._begun)

    def save(self, placed: Placed, position: Position, history: History) -> None:
        runner, (state, sums) = placed.runner, position
        folder = _at(self._fit, state.sweep)
        try:
            planned = [
                runner.task(_write_shard, folder, shard, state.shards[shard], on=worker)
                for shard, worker, _ in placed.shards
            ]
            planned += [
                runner.task(_write_sum, folder, block, total, on=placed.block_workers[block])
                for block, total in enumerate(sums)
            ]
            files = runner.fetch(planned)
            content: dict[str, Any] = {
                "sweep": state.sweep,
                "doc_topic_prior": state.priors.doc_topic.tolist(),
                "topic_word_prior": state.priors.topic_word,
                "history": history,
                "layout": _write_layout(folder, placed.layout),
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

    def load(self, placed: Placed) -> Saved | None:
        while found := set(_finished(self._fit, self._max_iter)) - self._unusable:
            sweep = max(found)
            try:
                if saved := self._read(placed, sweep):
                    return saved
            except DamagedError as error:
                if not self._overtaken(sweep):
                    warnings.warn(f"passing over a checkpoint: {error}", stacklevel=2)
            self._unusable.add(sweep)
        return None

    def _read(self, placed: Placed, sweep: int) -> Saved | None:
        """The checkpoint, unless it averages other samples than this fit does."""
        runner, folder = placed.runner, _at(self._fit, sweep)
        content = folder.manifest(FORMAT, VERSION)
        _read_layout(folder, content["layout"])  # to see that it is whole
        sums = []
        # Format 1 has no sums. It is resumed all the same, and the average begins there.
        if self._burn_in is not None and sweep > self._burn_in and content["version"] > 1:
            if content["burn_in"] != self._burn_in:
                return None
            sums = content["sums"]
        shards = zip(content["shards"], placed.workers, strict=True)
        planned = [runner.task(_read_shard, folder, files, on=worker) for files, worker in shards]
        planned += [
            runner.task(_read_sum, folder, saved, on=placed.block_workers[block])
            for block, saved in enumerate(sums)
        ]
        refs, n_shards = runner.run(planned)[0], len(placed.workers)
        priors = Priors(np.array(content["doc_topic_prior"]), content["topic_word_prior"])
        return Saved(sweep, refs[:n_shards], priors, content["history"], refs[n_shards:])
