"""Sampling speed on the CPU, beside tomotopy."""

from benchmarks import corpora, peers
from benchmarks.timing import header, row, timed_fit


def _compare(name, counts, n_topics, sweeps, threads):
    ours = timed_fit(counts, n_topics, sweeps, device="cpu", n_jobs=threads).tokens_per_second
    ((_, seconds, _),) = peers.tomotopy(counts, n_topics, [sweeps], threads)
    theirs = counts.sum() * sweeps / seconds
    speeds = f"{ours / 1e6:.1f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.1f}"
    row(name, n_topics, threads, sweeps, *speeds)


def _header():
    header("corpus", "K", "threads", "sweeps", "our M tokens/s", "tomotopy's", "ratio")


def one_thread():
    _header()
    for n_topics, sweeps in ((128, 20), (1024, 5)):
        _compare("20 Newsgroups", corpora.newsgroups_counts(), n_topics, sweeps, 1)


def sixteen_threads():
    _header()
    _compare("NYT-shaped, 10M tokens", corpora.nyt_shaped(30_000), 128, 100, 16)
