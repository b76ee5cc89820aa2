"""Held-out perplexity of each sampler beside one-thread tomotopy, and against time."""

import functools
import json
import sys

from benchmarks import corpora, heldout, peers
from benchmarks.timing import header, row, timed_fit
from dask_gpulda import LDA
from dask_gpulda.base.devices import gpu_problem

SWEEPS = 200
CORPORA = {
    "20 Newsgroups": corpora.newsgroups_counts,
    "KOS": functools.partial(corpora.uci, "kos"),
    "under 20 tokens": corpora.short_documents,
}
#: On the GPU the first is the dense kernel's and the second the sparse kernel's.
TOPICS = (128, 1024)


def _table(program, perplexity):
    header("program", "corpus", *(f"K = {n_topics}" for n_topics in TOPICS))
    for name, load in CORPORA.items():
        split = heldout.split(load())
        row(program, name, *(round(perplexity(split, n_topics)) for n_topics in TOPICS))


def of_ours(device):
    def perplexity(split, n_topics):
        return split.perplexity(timed_fit(split.train, n_topics, SWEEPS, False, device=device).lda)

    _table(device, perplexity)


def of_tomotopy():
    def perplexity(split, n_topics):
        ((_, _, topics),) = peers.tomotopy(split.train, n_topics, [SWEEPS])
        return split.perplexity(topics())

    _table("tomotopy", perplexity)


def of_shards(device=None, schedules=("diagonal", "4x4", "allreduce"), n_seeds=4):
    """One shard against sixteen, with learned priors and the average, as means over seeds."""
    device = device or ("cpu" if gpu_problem() else "cuda")
    split = heldout.split(corpora.newsgroups_counts())
    header("20 Newsgroups, K = 128", "schedule", "shards", "perplexity", "least to most")
    for schedule, n_shards in [("auto", 1), *((name, 16) for name in schedules)]:
        options = {"max_iter": SWEEPS, "device": device, "schedule": schedule, "n_shards": n_shards}
        fits = (LDA(128, random_state=seed, **options).fit(split.train) for seed in range(n_seeds))
        found = sorted(round(split.perplexity(lda, lda.doc_topic_prior_)) for lda in fits)
        row(device, schedule, n_shards, round(sum(found) / n_seeds), f"{found[0]} to {found[-1]}")


def seeding():
    counts, words = corpora.count_texts(corpora.newsgroups()["text"])
    lda = LDA(128, max_iter=SWEEPS, seed_words={7: ["space", "nasa", "orbit"]}, random_state=0)
    print("topic 7:", *lda.fit(counts, vocabulary=words).top_words(12)[7])


def _ours(counts, n_topics, stops, **options):
    for sweeps in stops:
        run = timed_fit(counts, n_topics, sweeps, **options)
        yield sweeps, run.sweep_seconds, lambda lda=run.lda: lda


CURVES = {
    "dask-gpulda, GPU": functools.partial(_ours, stops=(10, 20, 50, 100, 200), device="cuda"),
    "dask-gpulda, 1 thread": functools.partial(
        _ours, stops=(10, 20, 50, 100, 200), device="cpu", n_jobs=1
    ),
    "tomotopy, 1 thread": functools.partial(peers.tomotopy, stops=(10, 20, 50, 100, 200)),
    "scikit-learn": functools.partial(peers.scikit_learn, stops=(1, 2, 4, 6)),
    "gensim": functools.partial(peers.gensim, stops=(1, 2, 4)),
}


def curves(programs=tuple(CURVES)):
    """Prints a JSON line for each point of perplexity against seconds; `plot` draws them."""
    split = heldout.split(corpora.newsgroups_counts())
    for program in programs:
        if "GPU" in program and gpu_problem():
            continue
        for _, seconds, topics in CURVES[program](split.train, 128):
            point = {"program": program, "seconds": seconds}
            print(json.dumps({**point, "perplexity": split.perplexity(topics())}), flush=True)


def plot(path="perplexity.png"):
    """Draws the points that `curves` printed, read from standard input."""
    import matplotlib.pyplot as plt
    import pandas as pd

    points = pd.DataFrame(json.loads(line) for line in sys.stdin if line.startswith("{"))
    _, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for program, curve in points.groupby("program", sort=False):
        axes.semilogx(curve["seconds"], curve["perplexity"], "o-", label=program)
    axes.set(xlabel="seconds of training", ylabel="held-out perplexity")
    axes.set_title("20 Newsgroups, 128 topics")
    axes.grid(alpha=0.3)
    axes.legend()
    plt.savefig(path, dpi=110)
