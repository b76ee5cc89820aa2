"""Held-out likelihood by document completion: one half of a document predicts the other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dask_gpulda.base.devices import to_host
from dask_gpulda.cpu.findings import hidden_counts
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question


class Likelihood(NamedTuple):
    #: Of all hidden tokens together.
    log_likelihood: float
    n_hidden: float
    n_documents: float
    #: Documents with no word that the model knows.
    n_without_topic: float

    @property
    def perplexity(self) -> float:
        """NaN if no token was hidden."""
        return math.exp(-self.log_likelihood / (self.n_hidden or math.nan))


class Completion(Question):
    """Asks how likely the hidden halves are."""

    def answer(self, documents: Slice, partition: CorpusPart) -> Likelihood:
        cells = documents.cells.on_host()
        hidden = hidden_counts(*cells)
        probs = to_host(documents.cell_probs(seen_counts=cells.counts - hidden))
        return Likelihood(
            log_likelihood=float((np.log(probs, dtype=np.float64) * hidden).sum()),
            n_hidden=float(hidden.sum(dtype=np.float64)),
            n_documents=cells.n_docs,
            n_without_topic=int((to_host(documents.with_dropped.lengths) == 0).sum()),
        )

    def merge(self, answers: Sequence[Likelihood]) -> Likelihood:
        return Likelihood(*map(math.fsum, zip(*answers, strict=True)))
