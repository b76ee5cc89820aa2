"""Topics in the forms that other tools read."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import Sparse
from dask_gpulda.errors import InputError
from dask_gpulda.model.quality import totals


def topics_frame(
    word_topic: Sparse, words: np.ndarray, top_columns: np.ndarray, topic_word_prior: float
) -> pd.DataFrame:
    """A row for each top word of each topic: topic, rank, word, probability and count."""
    topic, rank = np.indices(top_columns.shape).reshape(2, -1)
    column = top_columns.ravel()
    count = np.asarray(word_topic[column, topic], dtype=np.float64).ravel()
    total = totals(word_topic, axis=0) + topic_word_prior * len(words)
    probability = (count + topic_word_prior) / total[topic]
    return pd.DataFrame(
        {
            "topic": topic,
            "rank": rank,
            "word": words[column],
            "probability": probability,
            "count": count,
        }
    )


def mallet_keys(top_words: np.ndarray, doc_topic_prior: np.ndarray) -> str:
    """The text of MALLET's `--output-topic-keys`: topic, prior and words, between tabs."""
    lines = []
    for topic, (prior, words) in enumerate(zip(doc_topic_prior, top_words, strict=True)):
        # White space separates fields, words and topics there, so a phrase cannot keep its own.
        keys = "".join(re.sub(r"\s", "_", word) + " " for word in words)
        weight = np.format_float_positional(prior, precision=5, fractional=False, trim="-")
        lines.append(f"{topic}\t{weight}\t{keys}\n")
    return "".join(lines)


def pyldavis_inputs(
    components: np.ndarray,
    words: np.ndarray,
    word_counts: np.ndarray,
    doc_lengths: np.ndarray,
    doc_topic: np.ndarray,
) -> dict[str, Any]:
    """The keyword arguments of `pyLDAvis.prepare`."""
    if not doc_lengths.any():
        raise InputError("no document of the corpus holds a word that the model knows")
    topic_word = components.astype(np.float64)
    topic_word /= topic_word.sum(axis=1, keepdims=True)
    return {
        "topic_term_dists": topic_word,
        "doc_topic_dists": doc_topic.astype(np.float64),
        "doc_lengths": doc_lengths,
        "vocab": words.tolist(),
        "term_frequency": word_counts,
        # Left alone, pyLDAvis numbers the topics by size, from 1.
        "sort_topics": False,
        "start_index": 0,
    }


def gensim_model(
    components: np.ndarray, words: np.ndarray, doc_topic_prior: np.ndarray, topic_word_prior: float
) -> Any:
    """A gensim `LdaModel` with these topics and priors, and a `Dictionary` as its `id2word`."""
    try:
        from gensim.corpora import Dictionary
        from gensim.models import LdaModel
    except ImportError as error:
        raise ImportError("to_gensim needs gensim: pip install gensim") from error

    dictionary = Dictionary()
    dictionary.token2id = {word: column for column, word in enumerate(words.tolist())}
    model = LdaModel(
        num_topics=len(components),
        id2word=dictionary,
        alpha=np.array(doc_topic_prior),
        eta=float(topic_word_prior),
        random_state=0,
    )
    model.state.sstats[...] = np.maximum(components - topic_word_prior, 0)
    model.sync_state()
    return model
