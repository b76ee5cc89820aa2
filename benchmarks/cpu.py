"""Sampling speed on the CPU, beside tomotopy."""

from benchmarks import corpora, heldout, peers
from benchmarks.timing import header, row, timed_fit


def _compare(name, counts, n_topics, threads, sweeps):
    split = heldout.split(counts, most_test_docs=500)
    ours = timed_fit(split.train, n_topics, sweeps, device="cpu", n_jobs=threads)
    ((_, seconds, topics),) = peers.tomotopy(split.train, n_topics, [sweeps], threads)
    theirs = split.train.sum() * sweeps / seconds
    row(
        name,
        n_topics,
        threads,
        f"{ours.tokens_per_second / 1e6:.1f}",
        f"{theirs / 1e6:.2f}",
        f"{ours.tokens_per_second / theirs:.1f}",
        round(split.perplexity(ours.lda)),
        round(split.perplexity(topics())),
    )


def _header():
    speeds = "our M tokens/s", "tomotopy's", "ratio"
    header("corpus", "K", "threads", *speeds, "our perplexity", "tomotopy's")


def one_thread(topics=(40, 128, 1024)):
    _header()
    for n_topics in topics:
        _compare("20 Newsgroups", corpora.newsgroups_counts(), n_topics, threads=1, sweeps=100)


def sixteen_threads():
    _header()
    _compare("NYT-shaped, 10M tokens", corpora.nyt_shaped(30_000), 128, threads=16, sweeps=50)
