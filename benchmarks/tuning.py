"""What the default chains, `start_from`, `partial_fit` and `choose_topics` give.

Every fit has default settings, and perplexity is by `heldout` under the model's own document prior.
"""

import functools
import itertools
import time
import warnings

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from benchmarks import corpora, defaults, heldout
from benchmarks.timing import Watcher, header, row
from benchmarks.workers import LOOPBACK
from dask_gpulda import LDA, choose_topics, default_vectorizer


def _banking():
    return corpora.count_texts(pd.read_parquet(corpora.corpus_file("banking77.parquet"))["text"])[0]


def _german_news():
    path = corpora.corpus_file("de_10kgnad.csv.gz")
    texts = pd.read_csv(path, sep=";", quotechar="'", header=None)[1]
    return default_vectorizer(device="cpu").fit_transform(texts.tolist())


CORPORA = {
    "20 Newsgroups": corpora.newsgroups_counts,
    "KOS": functools.partial(corpora.uci, "kos"),
    "NIPS": functools.partial(corpora.uci, "nips"),
}
MORE_CORPORA = {"German news": _german_news, "banking": _banking, "NYT-shaped": corpora.nyt_shaped}
CASES = (("20 Newsgroups", 128), ("20 Newsgroups", 50), ("KOS", 50), ("NIPS", 50))
MORE_CASES = (("German news", 30), ("banking", 50), ("NYT-shaped", 128))
SEEDS = (0, 1, 2)


@functools.cache
def _split(name):
    return heldout.split((CORPORA | MORE_CORPORA)[name]())


def _perplexity(name, lda):
    return _split(name).perplexity(lda, lda.doc_topic_prior_)


def _top_ten(lda):
    return lda.model_.top_columns(10)


def _shared_words(ours, theirs):
    """For each pair of topics, how many of their top ten words agree."""
    agree = (ours[:, None, :, None] == theirs[None, :, None, :]) & (theirs[:, None] >= 0)
    return agree.sum(axis=(2, 3))


def _found_again(tops):
    """The share of topics with seven of ten top words in common, after pairing two fits' topics."""
    shared = [_shared_words(*pair) for pair in itertools.combinations(tops, 2)]
    return np.mean([pair[linear_sum_assignment(pair, maximize=True)] >= 7 for pair in shared])


def _timed(lda, counts):
    began = time.perf_counter()
    return lda.fit(counts), time.perf_counter() - began


def better_models(cases=CASES + MORE_CASES, n_inits=(1, "auto"), **parameters):
    """One chain and the default, as the mean of three seeds, with the median time of a fit."""
    header("corpus", "K", "chains", "sweeps", "perplexity", "NPMI", "found again", "s")
    for (name, n_topics), n_init in itertools.product(cases, n_inits):
        train = _split(name).train
        make = functools.partial(LDA, n_topics, n_init=n_init, **parameters)
        fits, seconds = zip(*(_timed(make(random_state=s), train) for s in SEEDS), strict=True)
        row(
            name,
            n_topics,
            fits[0].n_init_,
            fits[0].n_iter_,
            f"{np.mean([_perplexity(name, lda) for lda in fits]):,.0f}",
            f"{np.mean([np.nanmean(lda.coherence(train)) for lda in fits]):.3f}",
            f"{_found_again(map(_top_ten, fits)):.0%}",
            f"{np.median(seconds):.2f}",
        )


def tomotopy_again(n_topics=128, sweeps=500):
    """tomotopy's defaults on 20 Newsgroups, measured as `better_models` does."""
    split = _split("20 Newsgroups")
    fits = [defaults.fit_tomotopy(split.train, n_topics, seed, sweeps) for seed in SEEDS]
    perplexity = np.mean([split.perplexity(*fitted[:2]) for fitted in fits])
    models = [LDA.from_topic_word(fitted.topic_word, None) for fitted in fits]
    npmi = np.mean([lda.coherence(split.train) for lda in models])
    header("perplexity", "NPMI", "found again")
    row(f"{perplexity:,.0f}", f"{npmi:.3f}", f"{_found_again(map(_top_ten, models)):.0%}")


def _trials_and_all(train, n_topics, n_shards):
    """A fit of eight chains, the seconds until its last chain began, and its seconds in all."""
    heard, began = [], time.perf_counter()
    watcher = Watcher(lambda progress: heard.append((progress.chain, time.perf_counter())))
    lda = LDA(n_topics, n_init=8, n_shards=n_shards, device="cpu", random_state=0)
    lda, seconds = _timed(lda.set_callbacks(watcher), train)
    return lda, max(moment for chain, moment in heard if chain < 8) - began, seconds


def side_by_side(name="KOS", n_topics=50, cases=((1, 1), (2, 1), (2, 2), (2, None)), n_runs=3):
    """Eight chains on CPU workers of one thread. A case is the workers, and then the shards."""
    header("workers", "shards asked for", "shards", "trials, s", "whole fit, s", "perplexity")
    train = _split(name).train
    for n_workers, n_shards in cases:
        cluster = LocalCluster(n_workers=n_workers, threads_per_worker=1, **LOOPBACK)
        with cluster, Client(cluster):
            # Each worker compiles or loads all that a fit needs.
            LDA(n_topics, n_init=2, max_iter=170, n_shards=n_workers, device="cpu").fit(train[:99])
            runs = [_trials_and_all(train, n_topics, n_shards) for _ in range(n_runs)]
        lda, (trials, seconds) = runs[0][0], np.median([run[1:] for run in runs], axis=0)
        times = f"{trials:.2f}", f"{seconds:.2f}"
        row(n_workers, n_shards or "any", lda.n_shards_, *times, f"{_perplexity(name, lda):,.1f}")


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
            old = LDA(n_topics, n_init=1, random_state=2 * seed).fit(train[:-fifth])
            new = functools.partial(LDA, n_topics, n_init=1, random_state=2 * seed + 1)
            fits = [new().fit(train[fifth:], start_from=start) for start in (None, old)]
            kept = [
                (_shared_words(_top_ten(old), _top_ten(lda)).diagonal() >= 7).sum() for lda in fits
            ]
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


def choosing(names=(12, 40, 150, *CORPORA), seeds=SEEDS, **parameters):
    """The search of `choose_topics`, on planted topics and on real text."""
    header("corpus", "seed", "chosen", "range", "numbers tried", "seconds")
    for name, seed in itertools.product(names, seeds):
        counts = CORPORA[name]() if name in CORPORA else planted(name)
        began = time.perf_counter()
        found = choose_topics(counts, random_state=seed, **parameters)
        seconds = f"{time.perf_counter() - began:.0f}"
        label = name if name in CORPORA else f"{name} planted topics"
        row(label, seed, found.best.n_components, found.range, len(found.table), seconds)
