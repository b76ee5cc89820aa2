"""From edited topics to an estimator that holds them, with parameters that suit them."""

from __future__ import annotations

import copy
import dataclasses

from dask_gpulda.estimator import seeds
from dask_gpulda.lda import LDA
from dask_gpulda.model import edits
from dask_gpulda.model.topic_model import TopicModel

#: These annexes have a value for each topic, which no merged topic and no piece of one has.
_OF_VARIANTS = ("labels", "covariates")


def plain(lda: LDA) -> LDA:
    """A copy of `lda`. That of a variant is an `LDA`, without labels or coefficients."""
    if lda.model_.annexes.keys().isdisjoint(_OF_VARIANTS):
        return copy.copy(lda)
    model, given = lda.model_, lda.get_params(deep=False)
    shared = {name: given[name] for name in LDA().get_params(deep=False) if name in given}
    result = LDA(**shared).set_params(n_components=model.n_topics)
    result.metadata_, result._origins = lda.metadata_, lda._origins
    annexes = {name: annex for name, annex in model.annexes.items() if name not in _OF_VARIANTS}
    return result._revise(dataclasses.replace(model, annexes=annexes), lda._facts)


def regrouped(lda: LDA, kept: list[list[int]], junk: list[int]) -> LDA:
    """A topic for each group in `kept`, with `junk` among the dropped ones."""
    # Coefficients outlast a drop. Labels do not, since each must keep its topics.
    only_drops = len(kept) + len(junk) == lda.model_.n_topics
    lda = copy.copy(lda) if only_drops and "labels" not in lda.model_.annexes else plain(lda)
    whole = lda.model_.with_dropped
    hidden = [[topic] for topic in (*range(lda.model_.n_topics, whole.n_topics), *junk)]
    return holding(lda, edits.regrouped(whole, kept + hidden).dropping(len(hidden)), kept)


def holding(lda: LDA, model: TopicModel, origins: list[list[int]]) -> LDA:
    """A copy, given a model whose topics come from its `origins`."""
    lda.seed_words = seeds.edited(lda.seed_words, lda.model_, origins)
    lda._suit(model)
    return with_origins(lda._revise(model), origins)


def with_origins(lda: LDA, origins: list[list[int]]) -> LDA:
    annexes = {**lda.model_.annexes, "origins": {"topics": list(map(sorted, origins))}}
    return lda._revise(dataclasses.replace(lda.model_, annexes=annexes))
