"""Takes the sample from which a model's baseline is measured, on the workers if it is lazy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.base.cells import as_cells
from dask_gpulda.base.client import compute, current_client
from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.base.sample import places_of_rows, rows_by_part, sampled_rows
from dask_gpulda.cluster.job import Job
from dask_gpulda.estimator import inputs, partitions
from dask_gpulda.estimator.scoring import Bound, Scorer
from dask_gpulda.model import baseline
from dask_gpulda.model.baseline import Baseline, Sample
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.unknown import TextSample

#: With many topics a sample is thinned to this many cells times topics, but not under these rows.
_MOST_ENTRIES, _FEWEST_DOCUMENTS = 1 << 28, 500


def after_fit(
    model: TopicModel, counts: Any, text: TextSample | None, job: Job, n_tokens: int
) -> TopicModel:
    """A model that was fitted on `counts`, which hold `n_tokens`, with its baseline."""
    found = _measured(model, counts, text, job, n_tokens)
    return model if found is None else found.kept_with(model)


def after_update(
    model: TopicModel,
    counts: Any,
    text: TextSample | None,
    job: Job,
    n_tokens: int,
    *,
    before: TopicModel,
    decay: float,
) -> TopicModel:
    """The same where `counts` were added to `before`. They alone could not give it a baseline."""
    if (old := Baseline.of(before)) is None:
        return model
    new = _measured(model, counts, text, job, n_tokens)
    return (old if new is None else old.updated(new, before, model, decay)).kept_with(model)


def of_any_corpus(
    model: TopicModel, counts: Any, text: TextSample | None, job: Job
) -> Baseline | None:
    """The baseline for `counts`, which the model may or may not have been fitted on."""
    tokens, documents = _word_sums(counts)
    # Unseen documents soon use some rare word more often than the model has counted it.
    counted = bool((tokens <= model.with_dropped.word_totals * (1 + 1e-3)).all())
    marginal = None if text is None else _marginal(model, tokens, documents)
    return _of_sample(model, counts, text, job, tokens.sum(), counted, marginal)


def _measured(
    model: TopicModel, counts: Any, text: TextSample | None, job: Job, n_tokens: float
) -> Baseline | None:
    marginal = None if text is None else _marginal(model, *_word_sums(counts))
    return _of_sample(model, counts, text, job, n_tokens, True, marginal)


def _word_sums(counts: Any) -> np.ndarray:
    """Each word's tokens, and the documents that it is in."""
    if not inputs.is_lazy(counts):
        return _sums_of_part(counts)
    sums = [alignment.task(_sums_of_part, part) for part in alignment.partitions(counts)]
    return alignment.reduced(sums, sum)


def _sums_of_part(counts: Any) -> np.ndarray:
    cells, n_words = as_cells(counts), counts.shape[1]
    if not len(cells.words):
        return np.zeros((2, n_words))
    bincount = partial(array_module(cells.words).bincount, cells.words, minlength=n_words)
    return np.array([to_host(bincount(cells.counts.astype(np.float64))), to_host(bincount())])


def _marginal(model: TopicModel, tokens: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Whether each word is known only from a corpus with these sums, and from fewest documents."""
    only_here = (tokens > 0) & (tokens >= model.with_dropped.word_totals * (1 - 1e-3))
    return only_here & (documents == documents[only_here].min(initial=np.inf))


def _of_sample(
    model: TopicModel,
    counts: Any,
    text: TextSample | None,
    job: Job,
    n_tokens: float,
    counted: bool,
    marginal: np.ndarray | None,
) -> Baseline | None:
    whole = model.with_dropped
    bare = TopicModel(whole.word_topic, whole.doc_topic_prior, whole.topic_word_prior)
    inference = Inference(bare, job.sampler.device, job.sampler.n_threads)
    task: Callable[..., Any] = partial(_measure, inference, counted, marginal)
    choose = partial(_chosen, text, n_tokens)
    if not inputs.is_lazy(counts):
        sizes = [counts.shape[0]]
        sample = _joined([_taken(counts, choose(sizes), 0)], text, sizes)
        return Bound(current_client(), sample, Scorer(inference)).at_once(task)
    parts = alignment.partitions(counts)
    sizes = list(counts.chunks[0])
    if np.isnan(sizes).any():
        sizes = [alignment.task(_n_rows, part) for part in parts]
    rows = alignment.task(alignment.call, alignment.constant(choose, "sample"), sizes)
    taken = [alignment.task(_taken, part, rows, index) for index, part in enumerate(parts)]
    sample = alignment.task(_joined, taken, alignment.constant(text, "unknown"), sizes)
    shared = partitions.shared_task(Bound(current_client(), counts, Scorer(inference)), task)
    return compute(alignment.task(alignment.call, shared, sample))[0]


def _n_rows(counts: Any) -> int:
    return int(counts.shape[0])


def _chosen(text: TextSample | None, n_tokens: float, sizes: list[int]) -> list[np.ndarray]:
    return rows_by_part(sampled_rows(sum(sizes), n_tokens) if text is None else text.rows, sizes)


def _taken(counts: Any, rows: list[np.ndarray], part: int) -> sparse.csr_matrix:
    cells = as_cells(counts)
    starts, places = places_of_rows(to_host(cells.starts), rows[part])
    places = array_module(cells.words).asarray(places)
    entries = to_host(cells.counts[places]).astype(np.float64), to_host(cells.words[places]), starts
    return sparse.csr_matrix(entries, (len(rows[part]), counts.shape[1]))


def _joined(parts: list[sparse.csr_matrix], text: TextSample | None, sizes: list[int]) -> Sample:
    counts = sparse.vstack(parts, format="csr")
    counts.eliminate_zeros()
    return Sample(counts, np.zeros(counts.shape[0]) if text is None else text.unknown, sum(sizes))


def _measure(
    inference: Inference, counted: bool, marginal: np.ndarray | None, sample: Sample
) -> Baseline | None:
    n_entries = sample.counts.nnz * inference.model.n_topics
    step = max(1, min(n_entries // _MOST_ENTRIES, len(sample.unknown) // _FEWEST_DOCUMENTS))
    thinned = sample._replace(counts=sample.counts[::step], unknown=sample.unknown[::step])
    return baseline.measure(inference, thinned, counted, marginal)
