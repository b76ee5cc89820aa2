"""Gives a model its baseline, from a sample of counts that stay where they are."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dask_gpulda.base.client import current_client
from dask_gpulda.base.devices import device_of
from dask_gpulda.base.runner import Runner
from dask_gpulda.base.runners import make_runner
from dask_gpulda.base.sample import sampled_rows
from dask_gpulda.cluster.job import Job
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.estimator import inputs
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.leave_one_out import CorpusSample, measure
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.unknown import TextSample


def sample_of(counts: ScannedCounts, text: TextSample | None) -> CorpusSample:
    """The rows may be refs, for which nothing waits yet. `text` belongs to these very counts."""
    sums = counts.sums
    rows = sampled_rows(counts.n_docs, sums.weights.sum()) if text is None else text.rows
    return CorpusSample(
        counts=counts.take(rows),
        unknown=np.zeros(len(rows)) if text is None else text.unknown,
        n_documents=counts.n_docs,
        word_tokens=sums.weights.astype(np.float64),
        word_documents=sums.documents.astype(np.float64),
    )


def after_fit(model: TopicModel, sample: CorpusSample, job: Job) -> TopicModel:
    """A model that was fitted on the sample's corpus, with its baseline."""
    found = _of_sample(model, sample, job)
    return model if found is None else found.kept_with(model)


def after_update(
    model: TopicModel, sample: CorpusSample, job: Job, *, before: TopicModel, decay: float
) -> TopicModel:
    """The same where that corpus was added to `before`. It alone could not give it a baseline."""
    if (old := Baseline.of(before)) is None:
        return model
    return old.updated(_of_sample(model, sample, job), before, model, decay).kept_with(model)


def measured(model: TopicModel, counts: Any, text: TextSample | None, job: Job) -> Baseline | None:
    """The baseline for `counts`, which the model may or may not have been fitted on."""
    runner, device = Runner(), device_of(counts)
    if inputs.is_lazy(counts):
        runner, device = make_runner(current_client()), job.sampler.device
    scanned = ScannedCounts(runner, counts, "cvb0", device)  # a method that takes any weights
    return _of_sample(model, sample_of(scanned, text), job)


def _of_sample(model: TopicModel, sample: CorpusSample, job: Job) -> Baseline | None:
    whole = model.with_dropped
    bare = TopicModel(whole.word_topic, whole.doc_topic_prior, whole.topic_word_prior)
    inference = Inference(bare, job.sampler.device, job.sampler.n_threads)
    if (client := current_client()) is None:
        return measure(inference, sample)
    from dask_gpulda.estimator.partitions import on_worker  # a fit in one process does without it

    counts, unknown, *of_corpus = sample
    return on_worker(client, partial(_measure, inference, of_corpus), counts, unknown)


def _measure(inference: Inference, of_corpus: list[Any], *of_rows: Any) -> Baseline | None:
    return measure(inference, CorpusSample(*of_rows, *of_corpus))
