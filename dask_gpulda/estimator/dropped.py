"""Has an update, or a fit that starts from a model, sample that model's dropped topics too."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from scipy import sparse

from dask_gpulda.cluster.job import Job
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.model import edits, matching
from dask_gpulda.model.topic_model import TopicModel

#: Under this similarity to what was dropped, a topic has found another subject.
_STAYS_DROPPED = 0.45


def widened(job: Job, start: TopicModel) -> tuple[Job, TopicModel]:
    """For an update: the job and the model with the dropped topics, which come last."""
    whole = start.with_dropped
    return _with_priors(job, whole.doc_topic_prior[start.n_topics :]), whole


def widened_start(job: Job, start: TopicModel, words: list[str] | None) -> tuple[Job, TopicModel]:
    """The same for a new fit, which may have more topics, and a corpus of these `words`.

    A dropped topic is forgotten if the corpus lacks most of its words.
    """
    if not start.n_dropped:
        return job, start
    whole = start.with_dropped
    aligned = whole.aligned(words, whole.n_words if words is None else len(words))
    present = np.ones(aligned.shape[0]) @ aligned > whole.topic_totals / 2
    dropped = start.n_topics + np.flatnonzero(present[start.n_topics :])
    room = sparse.csr_matrix((start.n_words, job.sampler.n_topics - start.n_topics), dtype=np.int8)
    counts = sparse.hstack([start.word_topic, room, whole.word_topic[:, dropped]], format="csr")
    spaced = replace(
        whole, counts=counts, average=None, doc_topic_prior=np.ones(counts.shape[1]), stability=None
    )
    return _with_priors(job, whole.doc_topic_prior[dropped]), spaced


def _with_priors(job: Job, priors: np.ndarray) -> Job:
    """The job with a topic more for each of `priors`, which count only where priors are given."""
    job = replace(job, sampler=replace(job.sampler, n_topics=job.sampler.n_topics + len(priors)))
    if (given := job.priors.doc_topic) is None:
        return job
    return replace(job, priors=job.priors._replace(doc_topic=np.append(given, priors)))


def narrowed(lda: BaseLDA, start: TopicModel, model: TopicModel, n_visible: int) -> TopicModel:
    """`model`, which a widened job has sampled from `start`, with those topics dropped again.

    One that has found another subject would hide it. So it comes back, and `lda` gets room for it.
    """
    dropped = np.arange(n_visible, model.n_topics)
    if not len(dropped):
        return model
    stays = (matching.similarity_by_number(start, model) >= _STAYS_DROPPED) | model.empty
    staying, back = dropped[stays[dropped]], dropped[~stays[dropped]]
    if not len(back):
        return model.dropping(len(staying))
    order = [*range(n_visible), *back, *staying]
    model = edits.regrouped(model, [[topic] for topic in order]).dropping(len(staying))
    shown = "; ".join(
        f"topic {topic} ({model.names[topic]})" for topic in range(n_visible, model.n_topics)
    )
    warnings.warn(
        f"{len(back)} of the dropped topics are now about something else, and so are shown again, "
        f"which makes n_components {model.n_topics}: {shown}",
        stacklevel=5,
    )
    suit(lda, model)
    return model


def suit(lda: BaseLDA, model: TopicModel) -> None:
    """Gives `lda` the parameters that go with the topics of `model`."""
    lda.n_components = model.n_topics
    if lda.doc_topic_prior is not None:
        lda.doc_topic_prior = model.doc_topic_prior.tolist()
