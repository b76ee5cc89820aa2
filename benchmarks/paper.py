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
from dask_gpulda.hardware import resolve_device
from dask_gpulda.partition import Entries, Partition, partition

TOPICS = 128
PROCESSORS = (1, 10, 30, 60)

#: Each method, and the sweeps after which its perplexity is taken.
SWEEPS = {"gibbs-strict": 200, "cvb": 50, "cvb0": 50}

nyt_shaped = functools.cache(corpora.nyt_shaped)
uci = functools.cache(corpora.uci)


def as_entries(counts):
    cells = sparse.coo_matrix(counts)
    return Entries(*(column.astype(np.int32) for column in (cells.row, cells.col, cells.data)))


def best_permutation(entries, n_processors, n_trials=20):
    """The paper's partitioner: the best balance of random permutations, cut into equal runs."""
    rng, sizes = np.random.default_rng(0), [int(items.max()) + 1 for items in entries[:2]]

    def trial():
        groups = (rng.permutation(size) * n_processors // size for size in sizes)
        return Partition(*groups, n_processors).balance(entries)

    return max(trial() for _ in range(n_trials))


def balance(device):
    """Eta, for the paper's partitioner and for ours."""
    header("corpus", "processors", "best of 20 permutations", "ours")
    named = {"KOS": uci("kos"), "NIPS": uci("nips"), "20 Newsgroups": corpora.newsgroups_counts()}
    for name, counts in named.items():
        entries = as_entries(counts)
        for n in (8, 30, 60):
            ours = partition(entries, n).balance(entries)
            row(name, n, f"{best_permutation(entries, n):.3f}", f"{ours:.3f}")


def partitioning(device):
    """The time to partition 100M tokens that are already on the device."""
    header("NYT-shaped: processors", "balance", "seconds")
    entries = Entries(*map(twin(device, "memory").xp.asarray, as_entries(nyt_shaped())))
    partition(Entries(*(column[:10_000] for column in entries)), 4)  # compiles
    for n in (30, 60, 128):
        began = time.perf_counter()
        groups = partition(entries, n)
        seconds = time.perf_counter() - began
        row(n, f"{groups.balance(entries):.3f}", f"{seconds:.2f}")


def perplexity(device):
    """Held-out perplexity against the number of processors."""
    header("corpus", "method", "sweeps", *(f"P = {n}" for n in PROCESSORS))
    for name in ("kos", "nips"):
        split = heldout.split(uci(name))
        for method, sweeps in SWEEPS.items():
            options = {"learning_method": method, "device": device, "warm": False}
            runs = (
                timed_fit(split.train, TOPICS, sweeps, n_processors=n, **options)
                for n in PROCESSORS
            )
            found = (split.perplexity(run.lda.components_) for run in runs)
            row(name.upper(), method, sweeps, *(f"{value:,.0f}" for value in found))


def _sweep_seconds(counts, method, sweeps, **options):
    return (
        timed_fit(counts, TOPICS, sweeps, learning_method=method, **options).sweep_seconds / sweeps
    )


def speedup(device):
    """A sweep on the device, against the same method with one processor on one CPU thread."""
    header("corpus", "method", "one CPU thread, ms a sweep", f"{device}, ms a sweep", "speed-up")
    cases = [(name.upper(), uci(name), method, 20) for name in ("kos", "nips") for method in SWEEPS]
    for name, counts, method, sweeps in [*cases, ("NYT-shaped", nyt_shaped(), "gibbs-strict", 2)]:
        serial = _sweep_seconds(counts, method, sweeps, device="cpu", n_jobs=1, n_processors=1)
        ours = _sweep_seconds(counts, method, 5 * sweeps, device=device)
        row(name, method, f"{serial * 1e3:,.1f}", f"{ours * 1e3:,.2f}", f"{serial / ours:.1f}x")


def _nyt_row(method, sweeps, **options):
    counts = nyt_shaped()
    run = timed_fit(counts, TOPICS, sweeps, learning_method=method, **options)
    items, unit = (counts.nnz, "cells") if "cvb" in method else (counts.sum(), "tokens")
    row(
        *(method, options.get("memory_limit"), f"{sweeps:,}", f"{run.lda.balance_:.2f}"),
        f"{items * sweeps / run.sweep_seconds / 1e6:,.0f}M {unit}/s",
        *(f"{seconds:.1f}" for seconds in (run.sweep_seconds, run.fit_seconds)),
    )


def _nyt_header():
    header("method", "memory_limit", "sweeps", "balance", "speed", "sweeps, s", "whole fit, s")


def nyt(device):
    """1,000 sweeps of the NYT-shaped corpus."""
    _nyt_header()
    for method in ("gibbs", "gibbs-strict"):
        _nyt_row(method, 1000, device=device)


def nyt_variational(device):
    """CVB on the NYT-shaped corpus, which the paper had no memory for: resident and streamed."""
    _nyt_header()
    for memory_limit in (None, "8GB"):
        for method in ("cvb", "cvb0"):
            _nyt_row(method, 20, device=device, memory_limit=memory_limit)


def main():
    experiments = {
        experiment.__name__: experiment
        for experiment in (balance, partitioning, perplexity, speedup, nyt, nyt_variational)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=", ".join(experiments))
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "cpu"])
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(experiments):
        parser.error(f"there is no experiment {unknown.pop()!r}")
    for name in arguments.names or experiments:
        experiments[name](resolve_device(arguments.device, None))


if __name__ == "__main__":
    main()
