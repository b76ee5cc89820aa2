"""What unseen documents from a model's own source look like.

A fit measures it (see `leave_one_out.py`), and updates and edits carry it on. Only sums are kept,
in the annex "baseline". Its topics are those of `TopicModel.with_dropped`.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import sparse

from dask_gpulda.model.inference import Inference
from dask_gpulda.model.measures import (
    UNKNOWN,
    DocumentMoments,
    OutlierRule,
    topic_fractions,
    whole_moments,
)
from dask_gpulda.model.topic_model import TopicModel

_ANNEX = "baseline"

#: Made-up documents are at most so many, so long, and so many tokens times topics in all.
_DRAWN_DOCUMENTS, _DRAWN_LENGTH, _DRAWN_ENTRIES = 2000, 100, 1 << 25


@dataclasses.dataclass(frozen=True, eq=False)
class Baseline:
    #: Of the corpus, and not of its sample. They fade with `decay`.
    n_documents: float
    rule: OutlierRule
    signals: DocumentMoments
    topics: DocumentMoments
    #: How many of the `n_documents` each word is in.
    word_documents: np.ndarray
    #: Topics by topics: the tokens of each, in the documents that the row's topic leads.
    company: sparse.csr_matrix

    @classmethod
    def of(cls, model: TopicModel) -> Baseline | None:
        """None for a model that was imported, or fitted by a release that measured none."""
        if (annex := model.annexes.get(_ANNEX)) is None:
            return None
        return cls(
            n_documents=annex["n_documents"],
            rule=OutlierRule(**annex["rule"]),
            signals=DocumentMoments(*annex["signals"]),
            topics=DocumentMoments(*annex["topics"]),
            word_documents=annex["word_documents"],
            company=annex["company"],
        )

    def kept_with(self, model: TopicModel) -> TopicModel:
        annex = {
            "n_documents": self.n_documents,
            "rule": self.rule._asdict(),
            "signals": np.array(self.signals),
            "topics": np.array(self.topics),
            "word_documents": self.word_documents,
            "company": self.company,
        }
        return dataclasses.replace(model, annexes={**model.annexes, _ANNEX: annex})

    def updated(
        self, new: Baseline | None, before: TopicModel, after: TopicModel, decay: float
    ) -> Baseline:
        """That of `before`'s documents, faded by `decay`, and the `new` ones that `after` has."""
        # The old documents are gone, but their words say how familiar they have now become.
        old_totals = before.with_dropped.word_totals
        new_totals = after.with_dropped.word_totals[: len(old_totals)]
        gain = np.average(np.log1p(new_totals) - np.log1p(old_totals), weights=old_totals)
        center = self.rule.center + float(gain * (1 - self.signals.means[UNKNOWN]))
        if new is None:  # No sampled document had a word, so the new ones count for nothing.
            nothing = np.zeros(after.n_words)
            new = dataclasses.replace(
                self, n_documents=0, word_documents=nothing, company=self.company * 0
            )
        n_documents = self.n_documents * decay + new.n_documents
        share = new.n_documents / n_documents
        # The old documents may have used a new word as often as the new ones do.
        word_documents = new.word_documents / (share or 1)
        old_words = slice(len(old_totals))
        word_documents[old_words] = self.word_documents * decay + new.word_documents[old_words]
        return Baseline(
            n_documents=n_documents,
            word_documents=word_documents,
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
            topics = DocumentMoments(*(np.array(topics) * scale))
        company = sparse.csr_matrix(membership.T @ self.company @ membership)
        return dataclasses.replace(self, topics=topics, company=company)

    def _drawn(self, model: TopicModel) -> sparse.csr_matrix:
        """Counts of made-up documents whose topics are as common, and as mixed, as the sample's."""
        rng, means = np.random.default_rng(0), self.topics.means + 1e-9
        purity = self.topics.squares.sum() / max(self.topics.documents[0], 1)
        concentration = max(1 - purity, 1e-3) / max(purity - means @ means, 1e-3)
        length = int(np.clip(model.topic_totals.sum() / self.n_documents, 2, _DRAWN_LENGTH))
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
        topics = DocumentMoments(self.topics.documents[parents], sums, squares)
        company = measured.company * (self.n_documents / measured.n_documents)
        return dataclasses.replace(self, topics=topics, company=company)


def _summed(topics: DocumentMoments, membership: sparse.csr_matrix) -> DocumentMoments:
    """As if a group's topics never met in a document."""
    documents = np.full(membership.shape[1], topics.documents[0])
    return DocumentMoments(documents, topics.sums @ membership, topics.squares @ membership)


def _topic_moments(model: TopicModel, counts: sparse.csr_matrix) -> DocumentMoments:
    inference = Inference(model, "cpu")
    slices = inference.slices(inference.cells(counts))
    return DocumentMoments.from_whole(
        np.sum([whole_moments(topic_fractions(one)) for one in slices], 0)
    )
