"""What unseen documents from a model's own source look like.

A fit measures it on a sample of its documents, each scored as if the model had never counted it.
Only sums are kept, in the annex "baseline". Its topics are those of `TopicModel.with_dropped`.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.model.inference import Inference, Slice
from dask_gpulda.model.outliers import Familiarity, OutlierRule
from dask_gpulda.model.topic_model import TopicModel

_ANNEX = "baseline"

#: What is summed of a document beside its topics, each a number from 0 to 1.
WITHOUT_WORDS, UNKNOWN, OUTLIER = range(3)

#: Those numbers are summed as whole multiples of 1 / this, so that partitions change no bit.
_UNIT = 1 << 15

#: A topic keeps a document company if it has this share of its tokens.
_COMPANY_SHARE = 0.01

#: Made-up documents are at most so many, so long, and so many tokens times topics in all.
_DRAWN_DOCUMENTS, _DRAWN_LENGTH, _DRAWN_ENTRIES = 2000, 100, 1 << 25


class Moments(NamedTuple):
    """For each of some measures: the documents that have it, its sum, and the sum of squares."""

    documents: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_whole(cls, whole: np.ndarray) -> Moments:
        """From the sum of some results of `whole_moments`."""
        return cls(whole[0].astype(np.float64), whole[1] / _UNIT, whole[2] / _UNIT**2)

    @property
    def means(self) -> np.ndarray:
        return np.divide(self.sums, self.documents, np.zeros(len(self.sums)), where=self.sums > 0)

    def mixed(self, other: Moments, weight: float) -> Moments:
        """Those of one sample that says as much of a mixture as these two say of its parts."""
        mine, theirs = (
            share / np.maximum(one.documents, 1) * (one.documents > 0)
            for share, one in ((1 - weight, self), (weight, other))
        )
        # Kish's effective sample size, for documents that have these weights.
        total = mine * self.documents + theirs * other.documents
        scale = total / (mine**2 * self.documents + theirs**2 * other.documents).clip(1e-300)
        return Moments(*(scale * (mine * np.array(self) + theirs * np.array(other))))


def whole_moments(values: Array) -> np.ndarray:
    """The `Moments` of documents by measures, as integers. NaN is no value."""
    xp = array_module(values)
    given = ~xp.isnan(values)
    whole = xp.rint(xp.where(given, values, 0) * _UNIT).astype(np.int64)
    return np.array([to_host(part.sum(axis=0)) for part in (given, whole, whole * whole)])


def signals(familiarity: Familiarity, rule: OutlierRule) -> np.ndarray:
    """Documents by `WITHOUT_WORDS`, `UNKNOWN` and `OUTLIER`."""
    known_share = familiarity.known_share
    return np.column_stack([~(known_share > 0), 1 - known_share, rule.flags(familiarity)])


def topic_fractions(documents: Slice) -> Array:
    """Each topic's part of each document's known tokens, dropped topics too; NaN if it has none."""
    whole = documents.with_dropped
    lengths = array_module(whole.lengths).where(whole.lengths > 0, whole.lengths, np.nan)
    return whole.doc_topic / lengths[:, None]


@dataclasses.dataclass(frozen=True, eq=False)
class Baseline:
    #: How many documents the sample stands for. Updates weigh it by this.
    weight: float
    rule: OutlierRule
    signals: Moments
    topics: Moments
    #: Topics by topics: the tokens of each, in the documents that the row's topic leads.
    company: sparse.csr_matrix

    @classmethod
    def of(cls, model: TopicModel) -> Baseline | None:
        """None for a model that was imported, or fitted by a release that measured none."""
        if (annex := model.annexes.get(_ANNEX)) is None:
            return None
        return cls(
            weight=annex["weight"],
            rule=OutlierRule(**annex["rule"]),
            signals=Moments(*annex["signals"]),
            topics=Moments(*annex["topics"]),
            company=annex["company"],
        )

    def kept_with(self, model: TopicModel) -> TopicModel:
        annex = {
            "weight": self.weight,
            "rule": self.rule._asdict(),
            "signals": np.array(self.signals),
            "topics": np.array(self.topics),
            "company": self.company,
        }
        return dataclasses.replace(model, annexes={**model.annexes, _ANNEX: annex})

    def updated(
        self, new: Baseline, before: TopicModel, after: TopicModel, decay: float
    ) -> Baseline:
        """That of `before`'s documents, faded by `decay`, and the `new` ones that `after` has."""
        # The old documents are gone, but their words say how familiar they have now become.
        old_totals = before.with_dropped.word_totals
        new_totals = after.with_dropped.word_totals[: len(old_totals)]
        gain = np.average(np.log1p(new_totals) - np.log1p(old_totals), weights=old_totals)
        center = self.rule.center + float(gain * (1 - self.signals.means[UNKNOWN]))
        weight = self.weight * decay + new.weight
        share = new.weight / weight
        return Baseline(
            weight=weight,
            rule=self.rule._replace(center=center).mixed(new.rule, share),
            signals=self.signals.mixed(new.signals, share),
            topics=self.topics.mixed(new.topics, share),
            company=self.company * decay + new.company,
        )

    def regrouped(
        self, membership: sparse.csr_matrix, before: TopicModel, after: TopicModel
    ) -> Baseline:
        """For the topics of `after`, which are sums of `before`'s. `membership` is old by new."""
        topics = _summed(self.topics, membership)
        if after.n_topics < before.n_topics:
            # A merged topic is vaguer than its parts, and so loses some tokens to the others. The
            # sample is gone, but documents drawn from the model show by how much.
            drawn = self._drawn(before)
            expected = _summed(_topic_moments(before, drawn), membership)
            scale = (np.array(_topic_moments(after, drawn)) + 1) / (np.array(expected) + 1)
            topics = Moments(*(np.array(topics) * scale))
        company = sparse.csr_matrix(membership.T @ self.company @ membership)
        return dataclasses.replace(self, topics=topics, company=company)

    def _drawn(self, model: TopicModel) -> sparse.csr_matrix:
        """Counts of made-up documents whose topics are as common, and as mixed, as the sample's."""
        rng, means = np.random.default_rng(0), self.topics.means + 1e-9
        purity = self.topics.squares.sum() / max(self.topics.documents[0], 1)
        concentration = max(1 - purity, 1e-3) / max(purity - means @ means, 1e-3)
        length = int(np.clip(model.topic_totals.sum() / self.weight, 2, _DRAWN_LENGTH))
        n_documents = int(
            np.clip(_DRAWN_ENTRIES // (length * model.n_topics), 20, _DRAWN_DOCUMENTS)
        )
        doc_topic = rng.multinomial(length, rng.dirichlet(means * concentration, n_documents))
        by_topic, rows, words = model.word_topic.tocsc(), [], []
        for topic in np.flatnonzero(doc_topic.any(axis=0)):
            weights = by_topic[:, [topic]].toarray().ravel().astype(float) + model.topic_word_prior
            rows.append(np.repeat(np.arange(n_documents), doc_topic[:, topic]))
            words.append(rng.choice(model.n_words, len(rows[-1]), p=weights / weights.sum()))
        entries = np.ones(n_documents * length), (np.concatenate(rows), np.concatenate(words))
        return sparse.csr_matrix(entries, (n_documents, model.n_words))

    def with_split(self, parents: np.ndarray, measured: Baseline) -> Baseline:
        """For topics that are pieces of their `parents`, in the `measured` proportions."""
        pieces = measured.topics
        is_piece = np.bincount(parents)[parents] > 1
        sums, squares = self.topics.sums[parents], self.topics.squares[parents]
        scale = sums[is_piece] / (pieces.sums[is_piece].sum() or 1)
        sums[is_piece] = pieces.sums[is_piece] * scale
        squares[is_piece] = pieces.squares[is_piece] * scale
        topics = Moments(self.topics.documents[parents], sums, squares)
        company = measured.company * (self.weight / measured.weight)
        return dataclasses.replace(self, topics=topics, company=company)


def _summed(topics: Moments, membership: sparse.csr_matrix) -> Moments:
    """As if a group's topics never met in a document."""
    documents = np.full(membership.shape[1], topics.documents[0])
    return Moments(documents, topics.sums @ membership, topics.squares @ membership)


def _topic_moments(model: TopicModel, counts: sparse.csr_matrix) -> Moments:
    inference = Inference(model, "cpu")
    slices = inference.slices(inference.cells(counts))
    return Moments.from_whole(np.sum([whole_moments(topic_fractions(one)) for one in slices], 0))


class Sample(NamedTuple):
    """Some documents of a corpus, in host memory."""

    counts: sparse.csr_matrix
    #: Each document's tokens that are outside the vocabulary.
    unknown: np.ndarray
    #: The documents of the whole corpus.
    n_documents: int


def measure(
    inference: Inference, sample: Sample, counted: bool, marginal: np.ndarray | None
) -> Baseline | None:
    """The baseline of a model with no dropped topic; None if the sample has no word of the model.

    `counted` is whether the model's counts hold the sample. `marginal` is then whether each word
    would be pruned if it were in one document fewer.
    """
    model, counts = inference.model, sample.counts
    if not counts.nnz:
        return None
    totals = model.word_totals[counts.indices]
    if counted:
        totals = _left_out(totals, sample, model, marginal)
    cells = Cells(counts.indptr, counts.indices, counts.data)
    familiarity = Familiarity.of_cells(cells, totals, sample.unknown)
    rule = OutlierRule.fitted(familiarity)

    known = sparse.csr_matrix(
        (counts.data * (totals > 0), counts.indices, counts.indptr), counts.shape
    )
    topics, company = np.zeros((3, model.n_topics), np.int64), []
    for documents in inference.slices(inference.cells(known)):
        fractions = to_host(topic_fractions(documents))
        topics += whole_moments(fractions)
        tokens = to_host(documents.lengths)[:, None] * fractions
        company.append(sparse.csr_matrix(np.where(fractions >= _COMPANY_SHARE, tokens, 0)))
    return Baseline(
        weight=float(sample.n_documents),
        rule=rule,
        signals=Moments.from_whole(whole_moments(signals(familiarity, rule))),
        topics=Moments.from_whole(topics),
        company=_by_leading_topic(sparse.vstack(company, "csr"))
        * (sample.n_documents / len(familiarity.tokens)),
    )


def _left_out(
    totals: np.ndarray, sample: Sample, model: TopicModel, marginal: np.ndarray | None
) -> np.ndarray:
    """Each cell's word's `totals` had its document not been counted; 0 if the word were unknown."""
    counts = sample.counts
    others = totals - counts.data
    # An average of counts is rounded.
    others[others < 1e-3 * counts.data] = 0
    if marginal is not None:
        rarest = model.word_totals[model.word_totals > 0].min()
        pruned = marginal[counts.indices] | (others < rarest * (1 - 1e-3))
        # Words at a real threshold have fewer tokens than those below it, and those at none do not.
        if counts.data[pruned].sum() <= sample.unknown.sum():
            others[pruned] = 0
    return others


def _by_leading_topic(doc_topic: sparse.csr_matrix) -> sparse.csr_matrix:
    n_documents, n_topics = doc_topic.shape
    leading = np.asarray(doc_topic.argmax(axis=1)).ravel()
    entries = np.ones(n_documents), (leading, np.arange(n_documents))
    return sparse.csr_matrix(entries, (n_topics, n_documents)) @ doc_topic
