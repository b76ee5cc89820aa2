"""Small generated corpora for the tests."""

import dask.array as da
import numpy as np
from dask import delayed
from scipy import sparse


def planted(n_docs=200, n_topics=4, words_per_topic=12, length=40, seed=0):
    """Each topic has its own words, and each document is nearly all of one topic."""
    rng = np.random.default_rng(seed)
    counts = np.zeros((n_docs, n_topics * words_per_topic), np.int64)
    for doc in range(n_docs):
        topics = np.where(
            rng.random(length) < 0.95, doc % n_topics, rng.integers(n_topics, size=length)
        )
        np.add.at(
            counts[doc], topics * words_per_topic + rng.integers(words_per_topic, size=length), 1
        )
    return sparse.csr_matrix(counts)


def purity(lda, n_topics=4):
    """For the worst recovered planted topic, the most of its tokens that one topic has."""
    by_planted = lda.word_topic_.toarray().reshape(n_topics, -1, lda.n_components).sum(axis=1)
    assert len(set(by_planted.argmax(axis=1))) == n_topics
    return (by_planted.max(axis=1) / by_planted.sum(axis=1)).min()


def zipfian(n_docs=300, n_words=400, mean_length=40, seed=0):
    """Uneven words and lengths, with empty documents and unused words."""
    rng = np.random.default_rng(seed)
    lengths = rng.geometric(1 / mean_length, n_docs) * (rng.random(n_docs) > 0.05)
    weights = 1 / np.arange(2, n_words + 2)
    words = rng.choice(n_words, lengths.sum(), p=weights / weights.sum())
    entries = np.ones(len(words), np.int64), (np.repeat(np.arange(n_docs), lengths), words)
    return sparse.csr_matrix(entries, shape=(n_docs, n_words))


SUBJECTS = {
    "space": "rocket orbit launch nasa moon satellite shuttle planet",
    "baking": "bread flour oven dough yeast butter sugar crust",
    "hockey": "puck goalie skate rink penalty playoff referee stick",
}


def texts(n_docs=90, seed=0, subjects=tuple(SUBJECTS)):
    rng = np.random.default_rng(seed)
    chosen = [SUBJECTS[subjects[doc % len(subjects)]].split() for doc in range(n_docs)]
    return [" ".join(rng.choice(words, 12)) for words in chosen]


def same_model(a, b):
    return (
        np.array_equal(a.components_, b.components_)
        and np.array_equal(a.doc_topic_prior_, b.doc_topic_prior_)
        and a.n_iter_ == b.n_iter_
    )


def lazy(counts, cuts):
    """A Dask array of CSR blocks, cut at the given rows."""
    edges = [0, *cuts, counts.shape[0]]
    parts = [counts[first:end] for first, end in zip(edges, edges[1:], strict=False)]
    return da.concatenate([da.from_delayed(delayed(p), p.shape, meta=counts[:0]) for p in parts])
