"""Topics in the forms that other tools read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import to_host
from dask_gpulda.errors import InputError
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.naming import EMPTY
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel


def topics_frame(model: TopicModel, n_words: int) -> pd.DataFrame:
    """A row for each top word of each topic. An empty topic has one, with no word."""
    top_columns = model.top_columns(n_words, filled=True)
    topic, rank = np.nonzero((top_columns >= 0) | (np.arange(top_columns.shape[1]) == 0))
    column, prior = top_columns[topic, rank], model.topic_word_prior
    count = np.asarray(model.word_topic[column, topic], dtype=np.float64).ravel()
    probability = (count + prior) / (model.topic_totals[topic] + prior * model.n_words)
    frame = {
        "topic": topic,
        "rank": rank,
        "word": np.where(column >= 0, model.word_names[column], np.array(None)),
        "probability": np.where(column >= 0, probability, np.nan),
        "count": count,
        "name": np.array(model.names, dtype=object)[topic],
    }
    if model.stability is not None:
        frame["stability"] = model.stability[topic]
    return pd.DataFrame(frame)


def mallet_keys(model: TopicModel, n_words: int) -> str:
    """The text of MALLET's `--output-topic-keys`: topic, prior and words, between tabs."""
    lines = []
    for topic, words in enumerate(model.top_words(n_words)):
        # White space separates fields, words and topics there, so a phrase cannot keep its own.
        keys = "".join(re.sub(r"\s", "_", word) + " " for word in words or [EMPTY])
        prior = model.doc_topic_prior[topic]
        weight = np.format_float_positional(prior, precision=5, fractional=False, trim="-")
        lines.append(f"{topic}\t{weight}\t{keys}\n")
    return "".join(lines)


class Documents(NamedTuple):
    lengths: np.ndarray
    doc_topic: np.ndarray


@dataclass(frozen=True)
class DocumentShares(Question):
    """Asks for each document's length and shares, or with `as_one` for those of all as one."""

    as_one: bool

    def answer(self, documents: Slice, partition: CorpusPart) -> Documents:
        return self.merge([Documents(to_host(documents.lengths), to_host(documents.shares))])

    def merge(self, answers: Sequence[Documents]) -> Documents:
        lengths, doc_topic = map(np.concatenate, zip(*answers, strict=True))
        if not self.as_one:
            return Documents(lengths, doc_topic)
        tokens = lengths @ doc_topic
        return Documents(tokens.sum(keepdims=True), tokens[None] / (tokens.sum() or 1))


def pyldavis_inputs(model: TopicModel, documents: Documents) -> dict[str, Any]:
    """The keyword arguments of `pyLDAvis.prepare`."""
    if not documents.lengths.any():
        raise InputError("no document of the corpus holds a word that the model knows")
    weights, words, frequency = model.components(), model.word_names.tolist(), model.word_totals
    if model.empty.any():
        # pyLDAvis draws words for every topic, so an empty one gets a word that says what it is.
        weight = model.topic_word_prior * np.where(model.empty, 1e3 * model.n_words, 1e-3)
        weights = np.column_stack([weights, weight])
        words, frequency = [*words, EMPTY], np.append(frequency, 0)
    return {
        "topic_term_dists": weights / weights.sum(axis=1, keepdims=True),
        "doc_topic_dists": documents.doc_topic.astype(np.float64),
        "doc_lengths": documents.lengths,
        "vocab": words,
        "term_frequency": frequency,
        "mds": _real_coordinates,
        # Left alone, pyLDAvis numbers the topics by size, from 1.
        "sort_topics": False,
        "start_index": 0,
    }


def _real_coordinates(topic_word: np.ndarray) -> np.ndarray:
    """pyLDAvis's own map. Equal topics give it complex numbers, which it cannot write."""
    import pyLDAvis

    return np.real(pyLDAvis.js_PCoA(topic_word))


def gensim_model(model: TopicModel) -> Any:
    """A gensim `LdaModel` with these topics and priors, and a `Dictionary` as its `id2word`."""
    try:
        from gensim.corpora import Dictionary
        from gensim.models import LdaModel
    except ImportError as error:
        raise ImportError("to_gensim needs gensim: pip install gensim") from error

    # gensim has no hidden topics, so their words keep their columns under names that no text has.
    words = model.word_names.copy()
    words[model.junk_words] += " (dropped)"
    dictionary = Dictionary()
    dictionary.token2id = {word: column for column, word in enumerate(words.tolist())}
    theirs = LdaModel(
        num_topics=model.n_topics,
        id2word=dictionary,
        alpha=np.array(model.doc_topic_prior),
        eta=float(model.topic_word_prior),
        random_state=0,
    )
    theirs.state.sstats[...] = model.word_topic.T.toarray()
    theirs.sync_state()
    theirs.topic_names = list(model.names)
    return theirs
