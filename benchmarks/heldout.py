"""Held-out perplexity by document completion, the same for every program's topics.

A tenth of the documents is set aside, and each one's tokens are dealt at random into an observed
and a hidden half. Shares are fitted to the first by 50 steps of EM, and the second is scored.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Split(NamedTuple):
    train: sparse.csr_matrix
    observed: sparse.csr_matrix
    hidden: sparse.csr_matrix

    def perplexity(self, topic_word, doc_topic_prior=None):
        """`topic_word` is topics by words with its prior; `doc_topic_prior` defaults to 50 / K.

        A fitted `LDA` stands for its `components_`, which at many topics take gigabytes to build.
        """
        used = np.union1d(self.observed.indices, self.hidden.indices)
        if hasattr(topic_word, "model_"):
            counts, beta = topic_word.model_.word_topic, topic_word.topic_word_prior_
            totals = topic_word.model_.topic_totals + beta * counts.shape[0]
            word_probs = counts[used].toarray().astype(np.float64) + beta
        else:
            totals = np.sum(topic_word, axis=1, dtype=np.float64)
            word_probs = np.asarray(topic_word).T[used].astype(np.float64, order="C")
        word_probs /= totals
        prior = 50 / len(totals) if doc_topic_prior is None else doc_topic_prior
        halves = zip(self.observed[:, used], self.hidden[:, used], strict=True)
        total = sum(_log_likelihood(word_probs, prior, *pair) for pair in halves)
        return float(np.exp(-total / self.hidden.sum()))


def _log_likelihood(word_probs, prior, observed, hidden):
    known = word_probs[observed.indices]
    shares = np.ones(known.shape[1])
    for _ in range(50):
        expected = shares * (known.T @ (observed.data / (known @ shares)))
        shares = (expected + prior) / (expected + prior).sum()
    return np.log(word_probs[hidden.indices] @ shares) @ hidden.data


def split(counts, most_test_docs=2000):
    counts = sparse.csr_matrix(counts).sorted_indices()
    rng = np.random.default_rng(0)
    n_test = min(counts.shape[0] // 10, most_test_docs)
    test_rows, train_rows = np.split(rng.permutation(counts.shape[0]), [n_test])
    test = counts[test_rows]
    seen = rng.binomial(test.data, 0.5).astype(test.dtype)
    observed = sparse.csr_matrix((seen, test.indices, test.indptr), test.shape, copy=True)
    observed.eliminate_zeros()
    return Split(counts[train_rows], observed, test - observed)
