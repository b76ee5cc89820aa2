"""How far a corpus is from a model: its unknown words, and its use of the topics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dask_gpulda.base.devices import to_host
from dask_gpulda.model.completion import Likelihood
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import Partition
from dask_gpulda.model.topic_model import TopicModel

#: Only this many of the commonest unknown terms pass from one task to the next.
_KEPT_TERMS = 100_000

_NAMED_TERMS = 20


@dataclass(frozen=True, eq=False)
class Drift:
    """What `LDA.drift` finds.

    Attributes
    ----------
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

    unknown_share: float
    unknown_words: list[str]
    perplexity: float
    topics: pd.DataFrame
    documents: int
    without_topic: int


class Usage(NamedTuple):
    #: The tokens that each topic is expected to have.
    topic_tokens: np.ndarray
    n_unknown: float
    #: The commonest unknown `term`s and their `tokens`, in order.
    unknown: pa.Table


class TokenUse:
    """Asks which topics the tokens go to, and which tokens go to none."""

    def answer(self, documents: Slice, partition: Partition) -> Usage:
        assert partition.unknown is not None
        unknown = partition.unknown if documents.rows.start == 0 else partition.unknown[:0]
        n_unknown = float(unknown["tokens"].to_numpy().sum())
        return Usage(to_host(documents.doc_topic.sum(axis=0)), n_unknown, _commonest(unknown))

    def merge(self, answers: Sequence[Usage]) -> Usage:
        topic_tokens, n_unknown, tables = zip(*answers, strict=True)
        together = pa.concat_tables(tables, promote_options="permissive")
        summed = together.group_by("term").aggregate([("tokens", "sum")])
        unknown = summed.rename_columns({"tokens_sum": "tokens"})
        return Usage(np.sum(topic_tokens, axis=0), sum(n_unknown), _commonest(unknown))


def _commonest(terms: pa.Table) -> pa.Table:
    order = [("tokens", "descending"), ("term", "ascending")]
    return (
        terms.select(["term", "tokens"])
        .sort_by(order)
        .take(np.arange(min(len(terms), _KEPT_TERMS)))
    )


def drift(model: TopicModel, usage: Usage, likelihood: Likelihood) -> Drift:
    """The answers to `TokenUse` and `Completion`, beside the model's own shares."""
    n_known = usage.topic_tokens.sum()
    shares = usage.topic_tokens / (n_known or math.nan)
    topics = {
        "topic": np.arange(model.n_topics),
        "name": model.names,
        "fitted_share": model.shares,
        "share": shares,
        "change": shares - model.shares,
    }
    return Drift(
        unknown_share=float(usage.n_unknown / (usage.n_unknown + n_known or 1)),
        unknown_words=usage.unknown["term"][:_NAMED_TERMS].to_pylist(),
        perplexity=likelihood.perplexity,
        topics=pd.DataFrame(topics),
        documents=int(likelihood.n_documents - likelihood.n_without_topic),
        without_topic=int(likelihood.n_without_topic),
    )
