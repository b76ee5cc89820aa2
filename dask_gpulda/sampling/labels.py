"""A prior that allows a document only its labels' topics and the free ones (Ramage et al. 2011).

Label `l` owns the topics from `l * topics_per_label` on, and the free topics come last. A labelled
document's row has a 1 for each of its labels, and one in a last column for the free topics. Its
prior on those topics is `Priors.coefficients`. Any other document has the common prior.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import Array
from dask_gpulda.sampling.batches import FEW_TOPICS, Batched, BatchedTokens, cut
from dask_gpulda.sampling.hooks import Evidence, Hook
from dask_gpulda.sampling.prior_rows import RowPrior, document_rows
from dask_gpulda.sampling.prior_values import GivenPriors, Priors
from dask_gpulda.sampling.priors import Cooling
from dask_gpulda.sampling.protocol import Chunk
from dask_gpulda.sampling.row_learning import ROWS, PriorByRow, TableUpdate


@dataclass(frozen=True, eq=False)
class LabelPrior(PriorByRow):
    module = "labeled"

    n_labels: int
    topics_per_label: int
    n_free: int
    #: If not, labelled documents have the given common prior on their topics.
    learned: bool = True

    @property
    def topic_columns(self) -> np.ndarray:
        """For each topic, the column of a row that allows it."""
        sizes = [self.topics_per_label] * self.n_labels + [self.n_free]
        return np.repeat(np.arange(self.n_labels + 1), sizes)

    def alpha(self, priors: Priors) -> np.ndarray:
        """The prior of a labelled document on the topics that it is allowed, as kernels read it."""
        own = priors.doc_topic if priors.coefficients is None else priors.coefficients
        return priors._replace(doc_topic=own).for_kernels()[0]

    def starting(self, priors: Priors) -> Priors:
        """The common prior is spread over all topics, so on a few it would hold tokens fast."""
        if not self.learned:
            return priors
        each = min(priors.doc_topic.sum() / (2 * self.topics_per_label + self.n_free), 1.0)
        return priors._replace(coefficients=np.maximum(priors.doc_topic, each))

    def hooks(self, given: GivenPriors) -> list[Hook]:
        own = [_LabelCooling(), _LabelLearning()] if self.learned else []
        return [*super().hooks(given), *own]

    def document_bytes(self, n_topics: int) -> int:
        return 8 + 8 * 4  # a start, and a few entries

    def fingerprint(self) -> list[Any]:
        return ["labels", self.n_labels, self.topics_per_label, self.n_free]


class _LabelCooling(Cooling):
    def stepped(self, priors: Priors) -> Priors:
        assert priors.coefficients is not None
        cooled = super().stepped(priors._replace(doc_topic=priors.coefficients))
        return priors._replace(coefficients=cooled.doc_topic)


class _LabelLearning(TableUpdate):
    def learned(self, priors: Priors, evidence: Evidence) -> Priors:
        """The mean under an exponential prior, which leaves 1 to a topic that has no rival."""
        tables, exposure = evidence.sums[0]
        return priors._replace(coefficients=(tables + 1) / (exposure + 1))


class DocumentKind(enum.IntEnum):
    """How a document is sampled."""

    #: By plain LDA's kernels, which weigh forbidden topics with 0.
    WHOLE = 0
    #: By a kernel that reads only the counts of its allowed topics.
    LISTED = 1
    #: Not at all, since it is allowed one topic.
    FIXED = 2


class Labels(NamedTuple):
    """The rows, and all else that tells a kernel a document's topics."""

    starts: Array
    columns: Array
    n_labels: int
    topics_per_label: int
    n_free: int
    n_topics: int


class Labeled(Batched):
    """What the two devices' samplers share.

    Their `table_sums` has a row of tables and one of exposure, over the documents with a choice.
    """

    @property
    def prior(self) -> LabelPrior:
        assert isinstance(self.settings.prior, LabelPrior)
        return self.settings.prior

    def prepare(self, chunk: Chunk) -> BatchedTokens:
        prior, rows = self.prior, sparse.csr_matrix(chunk.columns[ROWS])
        n_labels = np.diff(rows.indptr) - 1
        n_allowed = n_labels * prior.topics_per_label + prior.n_free
        # A few topics are weighed as quickly as some of them are gathered.
        usual = DocumentKind.WHOLE if self.settings.n_topics <= FEW_TOPICS else DocumentKind.LISTED
        kinds = np.full(len(n_labels), usual, np.int32)
        kinds[n_allowed == 1] = DocumentKind.FIXED
        kinds[n_labels < 0] = DocumentKind.WHOLE
        tokens = cut(chunk, self.settings, self.token_kernels, kinds, len(DocumentKind))
        return tokens._replace(rows=document_rows(rows, self.token_kernels.xp))

    def batches(self, tokens: Any, block: int, kind: DocumentKind) -> list[tuple[int, int]]:
        return tokens.batches(block, kind, len(DocumentKind))

    def most_allowed(self, tokens: Any) -> int:
        """The most topics that one of the chunk's labelled documents may use."""
        return max(tokens.rows.longest - 1, 0) * self.prior.topics_per_label + self.prior.n_free

    def labels(self, tokens: Any) -> Labels:
        prior = self.prior
        return Labels(
            starts=tokens.rows.starts,
            columns=tokens.rows.columns,
            n_labels=prior.n_labels,
            topics_per_label=prior.topics_per_label,
            n_free=prior.n_free,
            n_topics=self.settings.n_topics,
        )

    def row_prior(self, tokens: Any, priors: Priors) -> RowPrior | None:
        """The priors of the documents that are weighed whole. With many topics none has a label."""
        if self.settings.n_topics > FEW_TOPICS:
            return None
        prior = self.prior
        allows = np.arange(prior.n_labels + 1)[:, None] == prior.topic_columns
        table, common = allows * prior.alpha(priors), priors.for_kernels()[0]
        return tokens.rows.prior(table, common, exponential=False)
