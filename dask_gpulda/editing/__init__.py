"""Mend a fitted model's topics without another fit. ``docs/editing.md`` has the details.

Each function returns a new fitted model and leaves the given one alone. A topic is given by its
number or its name. In the result, `origins_` lists for each topic the old topics that are in it.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from dask_gpulda.base.storage import Options, Url
from dask_gpulda.editing import edit_file, results
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import checks
from dask_gpulda.estimator.base import model_of
from dask_gpulda.lda import LDA
from dask_gpulda.model.hierarchy import linkage
from dask_gpulda.model.topic_model import TopicModel

__all__ = [
    "apply",
    "drop",
    "hierarchy",
    "merge",
    "merge_and_drop",
    "reduce",
    "split",
    "with_baseline",
]

Topic = int | str
Estimator = TypeVar("Estimator", bound=LDA)


def merge(lda: LDA, groups: Iterable[Iterable[Topic]]) -> LDA:
    """Make one topic of each group, as in ``[[3, 7], ["Oil", "Gas"]]``. Counts and priors add.

    It takes the place of its lowest member, and the first given name in its group.

    Examples
    --------
    >>> lda = LDA.from_topic_word(np.eye(3), ["oil", "wheat", "gas"])
    >>> merged = merge(lda, [["oil", "gas"]])
    >>> merged.top_words(2), merged.origins_
    ([['oil', 'gas'], ['wheat']], [[0, 2], [1]])
    """
    return merge_and_drop(lda, groups, [])


def drop(lda: LDA, topics: Iterable[Topic]) -> LDA:
    """Leave junk topics out of every output. They still absorb their words, so none spills.

    Examples
    --------
    >>> lda = LDA.from_topic_word(np.eye(3), ["oil", "unsubscribe", "gas"])
    >>> drop(lda, [1]).transform(["oil oil oil unsubscribe"]).round(1)
    array([[0.9, 0.1]], dtype=float32)
    """
    return merge_and_drop(lda, [], topics)


def split(lda: LDA, topic: Topic, X: Any, into: int = 2, *, random_state: Any = None) -> LDA:
    """Sample one topic's tokens in the corpus `X` again, among `into` topics. No other changes.

    The largest piece keeps the topic's number, and the others come last. It runs where `fit` would,
    with the model's seed unless `random_state` is given.
    """
    from dask_gpulda.editing import splitting

    model = model_of(lda)
    most = checks.MOST_TOPICS - model.with_dropped.n_topics + 1
    into = checks.whole("into", into, 2, most)
    return splitting.split(lda, model.topic_number(topic), X, into, random_state)


def hierarchy(lda: LDA) -> np.ndarray:
    """The topics' tree as a linkage matrix, for ``scipy.cluster.hierarchy.dendrogram``.

    Each row joins the two nodes whose merge loses least log likelihood for their size. Its height
    is what the model's words have lost by then, in nats.
    """
    return linkage(model_of(lda))


def reduce(lda: LDA, n_topics: int) -> LDA:
    """Make the first merges of `hierarchy`, until `n_topics` are left.

    Examples
    --------
    >>> lda = LDA.from_topic_word([[8, 2, 0], [0, 0, 9], [7, 3, 0]], ["oil", "gas", "wheat"])
    >>> reduce(lda, 2).origins_
    [[0, 2], [1]]
    """
    model = model_of(lda)
    n_merges = model.n_topics - checks.whole("n_topics", n_topics, 1, model.n_topics)
    nodes = {topic: [topic] for topic in range(model.n_topics)}
    for node, (first, second) in enumerate(linkage(model)[:n_merges, :2], model.n_topics):
        nodes[node] = nodes.pop(int(first)) + nodes.pop(int(second))
    # The largest member that has a name gives it.
    groups = [sorted(group, key=lambda k: -model.topic_totals[k]) for group in nodes.values()]
    return merge(lda, [group for group in groups if len(group) > 1])


def apply(lda: LDA, edits: Url | Mapping[str, Any], *, storage_options: Options = None) -> LDA:
    """Name, merge and drop topics by the file that the report downloads, or by its content.

    A file that was made for another model is refused.
    """
    asked = edit_file.read(edits, model_of(lda), storage_options)
    named = copy.copy(lda).set_topic_names(asked.names)
    if not (asked.merge or asked.drop):
        return results.with_origins(named, [[topic] for topic in range(lda.model_.n_topics)])
    return merge_and_drop(named, asked.merge, asked.drop)


def with_baseline(lda: Estimator, X: Any) -> Estimator:
    """The same topics, with `X` as what is usual for `drift` and for outliers.

    Every fit measures a baseline, so this is for an imported or an older model, or for a source
    that has changed for good. `X` may be the fitted corpus, or documents that are new to it.
    """
    from dask_gpulda.estimator import baselines, fitting, updating

    model, job = model_of(lda), fitting.make_job(results.plain(lda))
    corpus = updating.counted_for_model(lda, job, X)
    baseline = baselines.measured(model, corpus.counts, corpus.sample, job)
    if baseline is None:
        raise InputError("X has too few words that the model knows to be its baseline")
    return copy.copy(lda)._revise(baseline.kept_with(model))


def merge_and_drop(lda: LDA, groups: Iterable[Iterable[Topic]], junk: Iterable[Topic]) -> LDA:
    """`merge` and `drop` at once, so that all the topics go by their present numbers."""
    model = model_of(lda)
    usage = "merge takes groups of topics, as in [[3, 7]]"
    merges = [_numbers(model, group, usage) for group in _listed(groups, usage)]
    if short := [group for group in merges if len(group) < 2]:
        raise InputError(f"a merge takes two topics or more, not {short[0]}")
    dropped = list(dict.fromkeys(_numbers(model, junk, "drop takes topics, as in [3, 7]")))
    times = Counter(topic for group in [*merges, dropped] for topic in group)
    if repeated := [topic for topic, n_times in times.items() if n_times > 1]:
        raise InputError(f"topic {repeated[0]} is given twice; it can be merged or dropped once")
    kept = sorted(merges + [[k] for k in range(model.n_topics) if k not in times], key=min)
    if not any(model.topic_totals[group].any() for group in kept):
        raise InputError("that would drop every topic that has tokens; keep at least one")
    return results.regrouped(lda, kept, dropped)


def _numbers(model: TopicModel, topics: Any, usage: str) -> list[int]:
    return [model.topic_number(topic) for topic in _listed(topics, usage)]


def _listed(values: Any, usage: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{usage}, but {values!r} is no list")
    return list(values)
