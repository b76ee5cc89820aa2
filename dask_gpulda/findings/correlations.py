"""Which topics occur together, beyond what shares that sum to 1 force."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel

#: The result has a row for each pair of topics.
MOST_TOPICS = 4096

#: Shares are whole numbers of this size. A slice has at most 2^22 documents, so float64 holds the
#: sums of their products exactly, in any order.
_UNIT = 2.0**-15


class SharePairs(NamedTuple):
    n_documents: int
    #: Each topic's units, and each pair's products of units.
    totals: np.ndarray
    products: np.ndarray


class Correlations(Question):
    """Asks for the products of shares, without the prior, which would tie all small ones."""

    def answer(self, documents: Slice, partition: CorpusPart) -> SharePairs:
        tokens, lengths = documents.doc_topic, documents.lengths
        units = array_module(tokens).rint(tokens / (lengths.clip(1e-30, None) * _UNIT)[:, None])
        return SharePairs(
            n_documents=int((lengths > 0).sum()),
            totals=to_host(units.sum(axis=0)).astype(np.int64),
            products=to_host(units.T @ units).astype(np.int64),
        )

    def frame(self, found: SharePairs, model: TopicModel) -> pd.DataFrame:
        """Each pair once, the closest first: topic, other_topic, correlation, name, other_name."""
        if found.n_documents < 3:
            raise InputError("correlations need at least three documents that have known words")
        means = found.totals * _UNIT / found.n_documents
        covariance = found.products * _UNIT**2 / found.n_documents - np.outer(means, means)
        variances = np.where(covariance.diagonal() > 1e-15, covariance.diagonal(), np.nan)
        odds = means / (1 - means).clip(_UNIT)
        topic, other = np.triu_indices(model.n_topics, 1)
        seen = covariance[topic, other] / np.sqrt(variances[topic] * variances[other])
        # What every Dirichlet distribution with these means gives, at any length of document.
        forced = -np.sqrt(odds[topic] * odds[other])
        names = np.array(model.names, object)
        table = pd.DataFrame(
            {
                "topic": topic,
                "other_topic": other,
                "correlation": ((seen - forced) / (1 - forced)).clip(-1, 1),
                "name": names[topic],
                "other_name": names[other],
            }
        )
        return table.sort_values("correlation", ascending=False, kind="stable", ignore_index=True)
