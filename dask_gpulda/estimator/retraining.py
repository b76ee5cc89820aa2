"""What a fit or an update takes from an earlier model: topics, dropped ones too, and names."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from dask_gpulda.cluster.job import Job
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import inputs
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.model import edits, matching
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer, default_vectorizer

#: From this similarity on, a topic keeps its name, or stays dropped. On real text, one that has
#: kept its subject has 0.5 to 0.8, and one that has found another under 0.4.
_SAME_SUBJECT = 0.45

_TOPICS_IN_A_WARNING = 5


def starting_model(start_from: Any, n_topics: int) -> TopicModel:
    model = inputs.as_model("start_from", start_from)
    if model.n_topics > n_topics:
        raise InputError(
            f"start_from has {model.n_topics} topics, which cannot all keep their numbers among "
            f"n_components={n_topics}"
        )
    return model


def text_settings(start: TopicModel | None) -> CountVectorizer:
    """Topics are carried over by their words, so new text has to be cut as the old was."""
    inherited = None if start is None or start.vectorizer is None else start.vectorizer.for_refit()
    return default_vectorizer() if inherited is None else inherited


def starting_weights(
    start: TopicModel, words: list[str] | None, shape: tuple[int, int]
) -> sparse.csr_matrix:
    """The topics of `start` as weights of this `shape`, with a row for each of the new `words`."""
    weights = start.aligned(words, shape[0]).copy()
    if not weights.nnz:
        raise InputError("start_from has none of the words of X")
    weights.resize(shape)
    return weights


def lasting_names(start: TopicModel, model: TopicModel) -> dict[int, str]:
    """The given names of `start` that still suit `model`. A warning lists the others."""
    if not start.given_names:
        return {}
    similarity = matching.similarity_by_number(start, model)
    names = dict(start.given_names)
    lost = {k: names.pop(k) for k in sorted(names) if similarity[k] < _SAME_SUBJECT}
    if lost:
        shown = "; ".join(
            f"topic {topic} was {name!r} and is now {model.names[topic]!r}"
            for topic, name in list(lost.items())[:_TOPICS_IN_A_WARNING]
        )
        warnings.warn(
            f"{len(lost)} of the names of start_from were taken off, since their topics are now "
            f"about something else (similarity under {_SAME_SUBJECT}): {shown}",
            stacklevel=5,
        )
    return names


def warn_of_changes(before: TopicModel, after: TopicModel) -> None:
    """After an update, name the topics that it has given another meaning."""
    if changed := matching.changed_topics(before, after):
        old, new = before.top_words(3), after.top_words(3)
        shown = "; ".join(
            f"topic {topic} was '{', '.join(old[topic])}' and is now '{', '.join(new[topic])}'"
            for topic in changed[:_TOPICS_IN_A_WARNING]
        )
        warnings.warn(
            f"partial_fit has changed the meaning of {len(changed)} of {after.n_topics} topics, "
            f"which lost most of their top words: {shown}",
            stacklevel=5,
        )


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
    stays = (matching.similarity_by_number(start, model) >= _SAME_SUBJECT) | model.empty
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
    lda._suit(model)
    return model
