"""Runs the untuned dense kernel in `reference.cu`."""

from pathlib import Path
from types import SimpleNamespace

import cupy
import numpy as np
from scipy import sparse

from dask_gpulda.base import cuda

BETA = 0.01


def fit(counts, n_topics, sweeps, seed=0):
    """What `heldout` reads of a fitted `LDA`."""
    sample, apply = (cuda.kernel(Path(__file__).with_suffix(".cu"), n) for n in ("sample", "apply"))
    n_docs, n_words = counts.shape
    words = cupy.asarray(np.repeat(counts.indices, counts.data), np.int32)
    doc_start = cupy.asarray(np.append(0, np.cumsum(counts.data))[counts.indptr], np.int32)
    word_topic = cupy.zeros((n_words, n_topics), np.int32)
    warps = min(16, cuda.shared_bytes() // (2 * n_topics) - 2)
    model = {"words": words, "word_topic": word_topic, "n_topics": n_topics}

    def move(topics, drawn):
        n = len(words)
        apply.launch(apply.blocks_for(n), topics=topics, drawn=drawn, n_tokens=n, **model)
        return drawn, topics

    first = cupy.random.default_rng(seed).integers(0, n_topics, len(words), np.int32)
    topics, drawn = move(cupy.full_like(words, -1), first)
    for key in np.random.SeedSequence(seed).generate_state(sweeps, np.uint64):
        totals = word_topic.sum(axis=0, dtype=np.int32).astype(np.float32) + BETA * n_words
        sample.launch(
            4 * cuda.multiprocessors(),
            threads=32 * warps,
            shared_bytes=2 * (warps + 2) * n_topics,
            doc_start=doc_start,
            n_docs=n_docs,
            topics=topics,
            drawn=drawn,
            totals=totals,
            alpha=50 / n_topics,
            beta=BETA,
            key=key,
            **model,
        )
        topics, drawn = move(topics, drawn)
        cupy.cuda.get_current_stream().record(cupy.cuda.Event(block=True)).synchronize()  # no spin
    where = cupy.nonzero(word_topic)
    entries = word_topic[where].get(), tuple(index.get() for index in where)
    found = sparse.csr_matrix(entries, word_topic.shape)
    model = SimpleNamespace(word_topic=found, topic_totals=np.asarray(found.sum(axis=0)).ravel())
    return SimpleNamespace(model_=model, topic_word_prior_=BETA)
