"""Gives a model its baseline, from one pass over counts that stay where they are."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.base.cells import as_cells
from dask_gpulda.base.client import compute, current_client
from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.base.graphs import tree
from dask_gpulda.base.sample import places_of_rows, rows_by_part, sampled_rows
from dask_gpulda.cluster.job import Job
from dask_gpulda.estimator import inputs, partitions
from dask_gpulda.estimator.scoring import Bound, Scorer
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.leave_one_out import CorpusSample, WordSums, measure
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.unknown import TextSample


def after_fit(model: TopicModel, counts: Any, text: TextSample | None, job: Job) -> TopicModel:
    """A model that was fitted on `counts`, with its baseline."""
    found = measured(model, counts, text, job)
    return model if found is None else found.kept_with(model)


def after_update(
    model: TopicModel,
    counts: Any,
    text: TextSample | None,
    job: Job,
    *,
    before: TopicModel,
    decay: float,
) -> TopicModel:
    """The same where `counts` were added to `before`. They alone could not give it a baseline."""
    if (old := Baseline.of(before)) is None:
        return model
    return old.updated(measured(model, counts, text, job), before, model, decay).kept_with(model)


def measured(model: TopicModel, counts: Any, text: TextSample | None, job: Job) -> Baseline | None:
    """The baseline for `counts`, which the model may or may not have been fitted on."""
    whole = model.with_dropped
    bare = TopicModel(whole.word_topic, whole.doc_topic_prior, whole.topic_word_prior)
    scorer = Scorer(Inference(bare, job.sampler.device, job.sampler.n_threads))
    task = partial(measure, scorer.inference)
    if not inputs.is_lazy(counts):
        sample = _sample(alignment.call, [counts], text)
        return Bound(current_client(), sample, scorer).at_once(task)
    shared = partitions.shared_task(Bound(current_client(), counts, scorer), task)
    sample = _sample(alignment.task, alignment.partitions(counts), alignment.constant(text, "text"))
    return compute(alignment.task(alignment.call, shared, sample))[0]


def _sample(run: Any, parts: list[Any], text: Any) -> Any:
    """The `CorpusSample` of the parts. `run` calls a function at once, or plans the call."""
    sums = tree(partial(run, _added), [run(_sums, part) for part in parts])
    rows = run(_chosen, sums, text)
    taken = [run(_taken, part, rows, index) for index, part in enumerate(parts)]
    return run(_joined, taken, sums, text)


def _sums(counts: Any) -> tuple[list[int], WordSums]:
    cells, (n_rows, n_words) = as_cells(counts), counts.shape
    return [n_rows], WordSums.of(cells, n_words)


def _added(parts: list[tuple[list[int], WordSums]]) -> tuple[list[int], WordSums]:
    """The rows of each partition, and the sums of all."""
    sizes = [size for own_sizes, _ in parts for size in own_sizes]
    return sizes, WordSums(*np.sum([sums for _, sums in parts], axis=0))


def _chosen(sums: tuple[list[int], WordSums], text: TextSample | None) -> list[np.ndarray]:
    sizes, words = sums
    rows = sampled_rows(sum(sizes), words.tokens.sum()) if text is None else text.rows
    return rows_by_part(rows, sizes)


def _taken(counts: Any, rows: list[np.ndarray], part: int) -> sparse.csr_matrix:
    cells = as_cells(counts)
    starts, places = places_of_rows(to_host(cells.starts), rows[part])
    places = array_module(cells.words).asarray(places)
    entries = to_host(cells.counts[places]).astype(np.float64), to_host(cells.words[places]), starts
    return sparse.csr_matrix(entries, (len(rows[part]), counts.shape[1]))


def _joined(
    parts: list[sparse.csr_matrix], sums: tuple[list[int], WordSums], text: TextSample | None
) -> CorpusSample:
    counts, (sizes, words) = sparse.vstack(parts, format="csr"), sums
    counts.eliminate_zeros()
    unknown = np.zeros(counts.shape[0]) if text is None else text.unknown
    return CorpusSample(counts, unknown, sum(sizes), words)
