"""How far a corpus is from a model: its unknown words, and its use of the topics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.model import alarms, measures
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.completion import Likelihood
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.measures import DocumentMoments, Familiarity
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.unknown import summed_terms

#: Only this many of the commonest unknown terms pass from one task to the next.
_KEPT_TERMS = 100_000

_NAMED_TERMS = 20

#: Tokens are summed as whole multiples of 1 / this, so that partitions change no bit.
_UNIT = 1 << 16


@dataclass(frozen=True, eq=False)
class Drift:
    """What `LDA.drift` finds.

    Attributes
    ----------
    alarms : list of str
        A sentence for each way in which the corpus differs from the model's baseline by more than
        chance allows; empty when all is well. A model that has no baseline says so here.
    has_baseline : bool
    unknown_share : float
        The share of the tokens that the model does not know, stop words aside.
    unknown_words : list of str
        The 20 commonest of those words, in order.
    perplexity : float
        As `LDA.perplexity`, so of the known words only; NaN if there are too few.
    topics : DataFrame
        Each `topic`, its `name`, its `fitted_share` of the model's tokens, its `share` of the
        corpus's known tokens, and the `change` from the one to the other.
    documents, without_topic : int
        The documents that have a word that the model knows, and the others.
    """

    alarms: list[str]
    has_baseline: bool
    unknown_share: float
    unknown_words: list[str]
    perplexity: float
    topics: pd.DataFrame
    documents: int
    without_topic: int


class Usage(NamedTuple):
    """The arrays have whole numbers, and dropped topics too."""

    #: The tokens that each topic is expected to have, in `_UNIT`s.
    topic_tokens: np.ndarray
    #: The `whole_moments` of what a baseline has, and its `word_documents`; or empty.
    signals: np.ndarray
    topics: np.ndarray
    word_documents: np.ndarray
    n_unknown: float
    #: The commonest unknown `term`s and their `tokens`, in order.
    unknown: pa.Table


class TokenUse(Question):
    """Asks which topics the tokens go to, and which tokens go to none."""

    def answer(self, documents: Slice, partition: CorpusPart) -> Usage:
        assert partition.unknown is not None
        by_document, by_term = partition.unknown
        unknown = by_document[documents.rows]
        doc_topic = documents.with_dropped.doc_topic
        tokens = array_module(doc_topic).rint(doc_topic * _UNIT).astype(np.int64).sum(axis=0)
        terms = _commonest(by_term if documents.rows.start == 0 else by_term[:0])
        nothing, model = np.empty(0), documents.inference.model
        usage = Usage(to_host(tokens), nothing, nothing, nothing, float(unknown.sum()), terms)
        if (usual := Baseline.of(model)) is None:
            return usage
        signals = measures.signals(Familiarity.of(documents, unknown), usual.rule)
        cells = documents.cells._replace(starts=to_host(documents.cells.starts))
        sums = twin(documents.inference.device).scan.add_up(cells, model.n_words)
        return usage._replace(
            signals=measures.whole_moments(signals),
            topics=measures.whole_moments(measures.topic_fractions(documents)),
            word_documents=sums.documents.astype(np.float64),
        )

    def merge(self, answers: Sequence[Usage]) -> Usage:
        *sums, tables = zip(*answers, strict=True)
        return Usage._make([*map(sum, sums), _commonest(summed_terms(tables))])


def _commonest(terms: pa.Table) -> pa.Table:
    order = [("tokens", "descending"), ("term", "ascending")]
    return terms.sort_by(order).take(np.arange(min(len(terms), _KEPT_TERMS)))


def drift(model: TopicModel, usage: Usage, likelihood: Likelihood) -> Drift:
    """The answers to `TokenUse` and `Completion`, beside the model's shares and its baseline."""
    n_known, visible = usage.topic_tokens.sum() / _UNIT, usage.topic_tokens[: model.n_topics]
    shares = visible / (visible.sum() or math.nan)
    topics = {
        "topic": np.arange(model.n_topics),
        "name": model.names,
        "fitted_share": model.shares,
        "share": shares,
        "change": shares - model.shares,
    }
    unknown_words = usage.unknown["term"][:_NAMED_TERMS].to_pylist()
    sentences = [alarms.NO_BASELINE]
    if (usual := Baseline.of(model)) is not None:
        sentences = [
            *alarms.of_signals(usual, DocumentMoments.from_whole(usage.signals), unknown_words),
            *alarms.of_words(usual, usage.word_documents, likelihood.n_documents, model),
            *alarms.of_topics(usual, DocumentMoments.from_whole(usage.topics), model),
        ]
    return Drift(
        alarms=sentences,
        has_baseline=usual is not None,
        unknown_share=float(usage.n_unknown / (usage.n_unknown + n_known or 1)),
        unknown_words=unknown_words,
        perplexity=likelihood.perplexity,
        topics=pd.DataFrame(topics),
        documents=int(likelihood.n_documents - likelihood.n_without_topic),
        without_topic=int(likelihood.n_without_topic),
    )
