"""The experiments of Yan, Xu and Qi (NIPS 2009): `python -m benchmarks.paper [EXPERIMENT]...`

Fits use 128 topics and the priors 50 / K and 0.01, on the GPU if there is one.
"""

import argparse
import functools
import time

import numpy as np
from scipy import sparse

from benchmarks import corpora, heldout
from benchmarks.timing import header, row, timed_fit
from dask_gpulda.backend import twin
from dask_gpulda.base.client import resolve_device
from dask_gpulda.sampling.processors import Entries, Partition, partition

TOPICS = 128
PROCESSORS = (1, 10, 30, 60)

#: Each method, and the sweeps after which its perplexity is taken.
SWEEPS = {"gibbs-strict": 200, "cvb": 50, "cvb0": 50}

#: One thread is timed on this many documents at most, and its time is scaled up by the tokens.
_SERIAL_DOCS = 30_000

nyt_shaped = functools.cache(corpora.nyt_shaped)
uci = functools.cache(corpora.uci)


def as_entries(counts):
    cells = sparse.coo_matrix(counts)
    return Entries(*(column.astype(np.int32) for column in (cells.row, cells.col, cells.data)))


def best_permutation(entries, n_processors, n_trials=20):
    """The paper's partitioner: the best balance of random permutations, cut into equal weights."""
    rng = np.random.default_rng(0)
    axes = [np.bincount(items, entries.weights) for items in entries[:2]]

    def groups(weights):
        order = rng.permutation(len(weights))
        middles = np.cumsum(weights[order]) - weights[order] / 2
        runs = np.minimum(middles * n_processors // weights.sum(), n_processors - 1)
        return runs.astype(np.int32)[np.argsort(order)]

    trials = (Partition(*map(groups, axes), n_processors) for _ in range(n_trials))
    return max(trial.balance(entries) for trial in trials)


def balance(options):
    """Eta, for the paper's partitioner and for ours."""
    header("corpus", "processors", "best of 20 permutations", "ours")
    named = {"KOS": uci("kos"), "NIPS": uci("nips"), "20 Newsgroups": corpora.newsgroups_counts()}
    for name, counts in named.items():
        entries = as_entries(counts)
        for n in (8, 30, 60):
            ours = partition(entries, n).balance(entries)
            row(name, n, f"{best_permutation(entries, n):.3f}", f"{ours:.3f}")


def partitioning(options):
    """The time to partition 100M tokens that are already on the device."""
    header("NYT-shaped: processors", "balance", "seconds")
    entries = Entries(*map(twin(options.device).xp.asarray, as_entries(nyt_shaped())))
    partition(Entries(*(column[:10_000] for column in entries)), 4)  # compiles
    for n in (30, 60, 128):
        began = time.perf_counter()
        groups = partition(entries, n)
        seconds = time.perf_counter() - began
        row(n, f"{groups.balance(entries):.3f}", f"{seconds:.2f}")


def perplexity(options):
    """Held-out perplexity against the number of processors."""
    header("corpus", "method", "sweeps", *(f"P = {n}" for n in PROCESSORS))
    for name in ("kos", "nips"):
        split = heldout.split(uci(name))
        for method, sweeps in SWEEPS.items():
            common = {"learning_method": method, "device": options.device, "warm": False}
            runs = (
                timed_fit(split.train, TOPICS, sweeps, n_processors=n, **common) for n in PROCESSORS
            )
            found = (split.perplexity(run.lda.components_) for run in runs)
            row(name.upper(), method, sweeps, *(f"{value:,.0f}" for value in found))


def _speed(counts, method, sweeps, **options):
    return timed_fit(counts, TOPICS, sweeps, learning_method=method, **options).tokens_per_second


def speedup(options):
    """A sweep on the device, against the same method with one processor on one CPU thread."""
    header("corpus", "method", "one CPU thread, ms a sweep", "device, ms a sweep", "speed-up")
    cases = [(name.upper(), uci(name), method) for name in ("kos", "nips") for method in SWEEPS]
    for name, counts, method in [*cases, ("NYT-shaped", nyt_shaped(), "gibbs-strict")]:
        serial = _speed(counts[:_SERIAL_DOCS], method, 2, device="cpu", n_jobs=1, n_processors=1)
        ours = _speed(counts, method, 10, device=options.device)
        times = (f"{counts.sum() / speed * 1e3:,.1f}" for speed in (serial, ours))
        row(name, method, *times, f"{ours / serial:.0f}x")


def _nyt_table(methods, sweeps, device, memory_limit=None):
    header("method", "sweeps", "balance", "speed", "sweeps, s", "whole fit, s")
    counts = nyt_shaped()
    for method in methods:
        limits = {"device": device, "memory_limit": memory_limit}
        run = timed_fit(counts, TOPICS, sweeps, learning_method=method, **limits)
        items, unit = (counts.nnz, "cells") if "cvb" in method else (counts.sum(), "tokens")
        row(
            method,
            f"{sweeps:,}",
            f"{run.lda.balance_:.2f}",
            f"{items * sweeps / run.sweep_seconds / 1e6:,.0f}M {unit}/s",
            *(f"{seconds:.1f}" for seconds in (run.sweep_seconds, run.fit_seconds)),
        )


def nyt(options):
    """1,000 sweeps of the NYT-shaped corpus."""
    _nyt_table(["gibbs", "gibbs-strict"], options.sweeps or 1000, options.device)


def resident(options):
    """CVB on the NYT-shaped corpus, for which the paper had no memory."""
    _nyt_table(["cvb", "cvb0"], options.sweeps or 50, options.device)


def streamed(options):
    """The same, through 8 GB of the device."""
    _nyt_table(["cvb", "cvb0"], options.sweeps or 50, options.device, "8GB")


def main():
    experiments = {
        experiment.__name__: experiment
        for experiment in (balance, partitioning, perplexity, speedup, nyt, resident, streamed)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(experiments))
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "cpu"])
    parser.add_argument("--sweeps", type=int, help="for nyt, resident and streamed")
    options = parser.parse_args()
    if unknown := set(options.names) - set(experiments):
        parser.error(f"there is no experiment {unknown.pop()!r}")
    options.device = resolve_device(options.device, None)
    for name in options.names or experiments:
        experiments[name](options)


if __name__ == "__main__":
    main()
