"""What averaging, a consensus, `start_from`, `partial_fit` and `choose_topics` give.

Every fit has default settings, and perplexity is by `heldout` under the model's own document prior.
"""

import functools
import time
import warnings

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from benchmarks import corpora, heldout
from benchmarks.timing import Watcher, header, row
from dask_gpulda import LDA, choose_topics

CORPORA = {
    "20 Newsgroups": corpora.newsgroups_counts,
    "KOS": functools.partial(corpora.uci, "kos"),
    "NIPS": functools.partial(corpora.uci, "nips"),
}
CASES = (("20 Newsgroups", 128), ("20 Newsgroups", 50), ("KOS", 50), ("NIPS", 50))
SEEDS = (0, 1, 2)


@functools.cache
def _split(name):
    return heldout.split(CORPORA[name]())


def _perplexity(name, lda):
    return _split(name).perplexity(lda, lda.doc_topic_prior_)


def _shared_words(lda, other):
    """For each pair of topics, how many of their top ten words agree."""
    ours, theirs = lda.model_.top_columns(10), other.model_.top_columns(10)
    return ((ours[:, None, :, None] == theirs[None, :, None, :]) & (theirs[:, None] >= 0)).sum(
        (2, 3)
    )


def _found_again(lda, other):
    """The share of topics with seven of ten top words in common, after pairing them one to one."""
    shared = _shared_words(lda, other)
    return np.mean(shared[linear_sum_assignment(shared, maximize=True)] >= 7)


def better_models(cases=CASES):
    """The last sample, the average and the consensus, each as the mean of three seeds."""
    header("corpus", "K", "settings", "perplexity", "NPMI", "found again")
    for name, n_topics in cases:
        train = _split(name).train
        for settings in ({"average": False}, {}, {"n_init": 8}):
            fits = [LDA(n_topics, random_state=seed, **settings).fit(train) for seed in SEEDS]
            row(
                name,
                n_topics,
                ", ".join(f"`{key}={value}`" for key, value in settings.items()) or "defaults",
                f"{np.mean([_perplexity(name, lda) for lda in fits]):,.0f}",
                f"{np.mean([lda.coherence(train) for lda in fits]):.3f}",
                f"{np.mean([_found_again(fits[i - 1], fits[i]) for i in range(len(fits))]):.0%}",
            )


def cost(n_topics=128):
    """What averaging and a consensus add to a fit, as the least of three runs."""
    train = _split("20 Newsgroups").train
    header("20 Newsgroups, K = 128", "sampling, s", "whole fit, s")
    for settings in ({"average": False}, {}, {"n_init": 8}):
        runs = []
        for seed in SEEDS:
            heard, began = [], time.perf_counter()
            lda = LDA(n_topics, random_state=seed, **settings)
            lda.set_callbacks(Watcher(heard.append)).fit(train)
            runs.append((heard[-1].seconds, time.perf_counter() - began))
        row(settings or "defaults", *(f"{seconds:.3f}" for seconds in np.min(runs, axis=0)))


def retraining(n_topics=20):
    """A fit of the first four fifths of a corpus, and one of the last: 75% of either is shared."""
    header(
        "corpus, K = 20", "numbers kept without `start_from`", "with it", "perplexity", "with it"
    )
    for name in CORPORA:
        train = _split(name).train
        fifth = train.shape[0] // 5
        runs = []
        for seed in SEEDS:
            old = LDA(n_topics, random_state=2 * seed).fit(train[:-fifth])
            new = functools.partial(LDA, n_topics, random_state=2 * seed + 1)
            fits = [new().fit(train[fifth:], start_from=start) for start in (None, old)]
            kept = [(_shared_words(old, lda).diagonal() >= 7).sum() for lda in fits]
            runs.append([*kept, *(_perplexity(name, lda) for lda in fits)])
        means = np.mean(runs, axis=0)
        row(name, *(f"{n:.1f}" for n in means[:2]), *(f"{p:,.0f}" for p in means[2:]))


def updating(cases=(*CASES, ("20 Newsgroups", 20)), sweeps=200):
    """`partial_fit` over ten parts beside one fit."""
    header("corpus", "K", "one fit", "ten parts", "worse by")
    for name, n_topics in cases:
        train = _split(name).train
        whole, in_parts = (LDA(n_topics, max_iter=sweeps, random_state=0) for _ in range(2))
        with warnings.catch_warnings(action="ignore"):  # early parts do change the topics
            for part in range(10):
                in_parts.partial_fit(train[part::10])
        one, ten = _perplexity(name, whole.fit(train)), _perplexity(name, in_parts)
        row(name, n_topics, f"{one:,.0f}", f"{ten:,.0f}", f"{ten / one - 1:.1%}")


def planted(n_topics, seed=0, length=100):
    """A synthetic corpus of Zipfian words, with 100 documents of a few topics for each topic."""
    rng = np.random.default_rng(seed)
    n_docs, n_words = 100 * n_topics, 2000 + 40 * n_topics
    topics = rng.gamma(0.05, size=(n_topics, n_words)) / (np.arange(n_words) + 50)
    doc_topic = rng.multinomial(length, rng.dirichlet(np.full(n_topics, 2 / n_topics), n_docs))
    docs = np.concatenate([np.repeat(np.arange(n_docs), tokens) for tokens in doc_topic.T])
    pairs = zip(topics, doc_topic.sum(axis=0), strict=True)
    words = np.concatenate([rng.choice(n_words, n, p=topic / topic.sum()) for topic, n in pairs])
    return sparse.csr_matrix((np.ones_like(docs), (docs, words)), shape=(n_docs, n_words))


def choosing(names=(12, 40, 150, *CORPORA)):
    """The search of `choose_topics`, on planted topics and on real text."""
    header("corpus", "chosen", "numbers tried", "seconds")
    for name in names:
        counts = CORPORA[name]() if name in CORPORA else planted(name)
        began = time.perf_counter()
        table, best = choose_topics(counts, random_state=0)
        label = name if name in CORPORA else f"{name} planted topics"
        row(label, best.n_components, len(table), f"{time.perf_counter() - began:.0f}")
