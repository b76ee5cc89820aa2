"""Sampling speed, set-up, memory and inference on one GPU."""

import functools
import tempfile
import time
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from benchmarks import corpora, heldout
from benchmarks.timing import Watcher, header, row, timed_fit
from dask_gpulda import LDA

SWEEPS = 100


@functools.cache
def nyt():
    return heldout.split(corpora.nyt_shaped(), most_test_docs=500)


def tiled(counts, n_tiles):
    """The corpus `n_tiles` times over, as a Dask array whose blocks share their memory."""
    tile = da.from_delayed(dask.delayed(counts, pure=False), counts.shape, meta=counts[:0])
    return da.concatenate([tile] * n_tiles)


def giga(tokens_per_second):
    return f"{tokens_per_second / 1e9:.2f}"


@contextmanager
def peak_memory():
    """Yields a function that gives the most device bytes that CuPy's arrays have held at once."""
    import cupy

    pool, peak, allocator = cupy.cuda.MemoryPool(), 0, cupy.cuda.get_allocator()

    def malloc(size):
        nonlocal peak
        memory = pool.malloc(size)
        peak = max(peak, pool.used_bytes())
        return memory

    cupy.cuda.set_allocator(malloc)
    try:
        yield lambda: peak
    finally:
        cupy.cuda.set_allocator(allocator)


@functools.cache
def short():
    """A third of the NYT-shaped corpus, thinned to 6% of its tokens, twelve times over."""
    counts = nyt().train[:100_000]
    counts.data = np.random.default_rng(0).binomial(counts.data, 0.06)
    counts.eliminate_zeros()
    return _repeated(heldout.split(counts), 12)


@functools.cache
def newsgroups(times=1):
    return _repeated(heldout.split(corpora.newsgroups_counts(), most_test_docs=500), times)


@functools.cache
def reviews():
    """As many as make a gigabyte of text."""
    return _repeated(heldout.split(corpora.reviews_counts(), most_test_docs=2000), 33)


def _repeated(split, times):
    return split._replace(train=sparse.vstack([split.train] * times, format="csr"))


#: Each case's corpus, topics and seeds. On 20 Newsgroups the seed moves the perplexity by 1.5%.
CASES = {
    "20 Newsgroups": (newsgroups, 128, 10),
    "20 Newsgroups four times, 128": (functools.partial(newsgroups, 4), 128, 3),
    "20 Newsgroups four times, 1,024": (functools.partial(newsgroups, 4), 1024, 3),
    "reviews, 1,024": (reviews, 1024, 1),
    "20 tokens a document, 1,024": (short, 1024, 1),
    "NYT-shaped, 128": (nyt, 128, 1),
    "NYT-shaped, 256": (nyt, 256, 1),
    "NYT-shaped, 1,024": (nyt, 1024, 1),
    "NYT-shaped, 10,000": (nyt, 10_000, 1),
}


def _at_hand(names):
    """The reviews are left out if their file is missing."""
    has_reviews = (corpora.FOLDER / "imdb.csv.bz2").exists()
    return [name for name in names if has_reviews or CASES[name][0] is not reviews]


def sampling(names=tuple(CASES)):
    """Beside the untuned dense kernel on the same draw, which takes minutes at 10,000 topics."""
    from benchmarks import reference

    header("corpus", "K", "G tokens/s", "perplexity", "reference's", "s besides sweeps")
    for name in _at_hand(names):
        load, n_topics, n_seeds = CASES[name]
        split, seeds = load(), range(n_seeds)
        fit = functools.partial(timed_fit, split.train, n_topics, SWEEPS, device="cuda")
        runs = [fit(random_state=seed) for seed in seeds]
        theirs = [reference.fit(split.train, n_topics, SWEEPS, seed) for seed in seeds]
        row(
            name,
            n_topics,
            giga(np.mean([run.tokens_per_second for run in runs])),
            round(np.mean([split.perplexity(run.lda) for run in runs])),
            round(np.mean([split.perplexity(model) for model in theirs])),
            f"{np.mean([run.fit_seconds - run.sweep_seconds for run in runs]):.2f}",
        )


def late_sweeps(names=tuple(CASES)[1:]):
    """Sweeps 1 to 100, and 101 to 200, in which words and documents have fewer topics."""
    header("corpus", "G tokens/s, sweeps 1 to 100", "101 to 200")
    for name in _at_hand(names):
        load, n_topics, _ = CASES[name]
        lda = timed_fit(
            load().train, n_topics, 2 * SWEEPS, device="cuda", evaluate_every=SWEEPS
        ).lda
        early, both = (entry["seconds"] for entry in lda.history_)
        row(name, *(giga(SWEEPS * lda.n_tokens_ / seconds) for seconds in (early, both - early)))


def shapes(topics=(32, 128, 129, 256, 512, 1024, 4096)):
    """Speed by K, for long, middling and short documents."""
    header("tokens a document", *(f"K = {n_topics}" for n_topics in topics))
    for counts in (nyt().train, newsgroups(4).train, short().train):
        runs = (timed_fit(counts, n_topics, SWEEPS, device="cuda") for n_topics in topics)
        row(round(counts.sum() / counts.shape[0]), *(giga(run.tokens_per_second) for run in runs))


def profile():
    """Marks sweep 51 of three fits for Nsight Compute; see `docs/performance.md`."""
    from cupy.cuda import profiler

    watcher = Watcher(lambda p: (profiler.start if p.sweep == 50 else profiler.stop)())
    for n_topics in (128, 1024, 10_000):
        priors = {"doc_topic_prior": 50 / n_topics, "topic_word_prior": 0.01}
        lda = LDA(n_topics, max_iter=51, evaluate_every=50, random_state=0, device="cuda", **priors)
        lda.set_callbacks(watcher).fit(nyt().train)


def skew():
    """A corpus, and the same with one more document that holds all of it again."""
    counts = corpora.nyt_shaped(30_000)
    doubled = sparse.vstack([counts, sparse.csr_matrix(counts.sum(axis=0))], format="csr")
    header("corpus", "G tokens/s")
    for name, corpus in (("even", sparse.vstack([counts] * 2)), ("half in one document", doubled)):
        row(name, giga(timed_fit(corpus, 128, SWEEPS, device="cuda").tokens_per_second))


def merging():
    """PLDA's changes by subtraction and by a sparse product, for two shards in this process."""
    header("accumulator", "ms a sweep")
    for accumulator in ("auto", "dense"):
        options = {"schedule": "allreduce", "n_shards": 2, "accumulator": accumulator}
        run = timed_fit(nyt().train, 128, 20, device="cuda", **options)
        row(accumulator, f"{run.sweep_seconds / 20 * 1e3:.1f}")


def most_topics():
    """A model of 13 GB trains, saves and loads."""
    run = timed_fit(nyt().train, 32_768, SWEEPS, device="cuda")
    with tempfile.TemporaryDirectory() as folder:
        run.lda.save(folder)
        whole = LDA.load(folder).word_topic_.sum() == nyt().train.sum()
    header("K", "G tokens/s", "loads with every token")
    row(32_768, giga(run.tokens_per_second), whole)


def growth():
    """Time and memory at ten times the tokens, and the same corpus streamed."""
    header("tokens", "memory_limit", "G tokens/s", "set-up s", "peak GB", "bytes a token", "same")
    counts, resident, limit = nyt().train, None, None
    timed_fit(counts[:200], 128, 1, device="cuda")
    for n_tiles, streamed in ((1, False), (10, False), (10, True)):
        with peak_memory() as peak:
            options = {"warm": False, "device": "cuda", "memory_limit": limit if streamed else None}
            run = timed_fit(tiled(counts, n_tiles), 128, 50, **options)
        model_bytes = 4 * 128 * counts.shape[1]
        row(
            f"{run.lda.n_tokens_:,}",
            options["memory_limit"],
            giga(run.tokens_per_second),
            f"{run.fit_seconds - run.sweep_seconds:.1f}",
            f"{peak() / 1e9:.2f}",
            f"{(peak() - 2 * model_bytes) / run.lda.n_tokens_:.1f}",
            (run.lda.word_topic_ != resident).nnz == 0 if streamed else "",
        )
        resident, limit = run.lda.word_topic_, peak() // 4


def inference():
    counts = nyt().train
    lda = timed_fit(counts, 128, SWEEPS, device="cuda").lda
    lda.transform(counts[:200])
    began = time.perf_counter()
    lda.transform(counts)
    header("transform", "M documents/s")
    row("NYT-shaped, K = 128", f"{counts.shape[0] / (time.perf_counter() - began) / 1e6:.2f}")


def learned_priors():
    """What learning the priors adds to a fit of the default length."""
    header("priors", "s for 500 sweeps of NYT-shaped at K = 128")
    LDA(128, max_iter=160, device="cuda").fit(nyt().train[:200])
    for name, prior in (("fixed", 0.1), ("learned", None)):
        priors = {"doc_topic_prior": prior, "topic_word_prior": prior}
        row(name, f"{timed_fit(nyt().train, 128, 500, device='cuda', **priors).fit_seconds:.2f}")
