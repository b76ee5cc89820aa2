"""What the page's script knows of a model and a corpus, as values that JSON can hold."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from dask_gpulda.base.devices import Sparse
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import topic_map, trends
from dask_gpulda.report.passages import Marker
from dask_gpulda.report.words import SHOWN_WORDS, carried_counts, carried_words

_SIMILAR_TOPICS = 3
#: Counts that are averaged over sweeps have fractions, and make up most of the page.
_COUNT_DIGITS = 4


@dataclass(frozen=True, eq=False)
class Findings:
    """What a corpus shows of a model's topics. The page leaves out whatever is None."""

    #: Each topic's typical documents, best first: `topic`, `document`, `share` and `text`.
    typical: pd.DataFrame | None = None
    #: Each topic's NPMI, or NaN for one that has no pair of words.
    coherence: np.ndarray | None = None
    #: Frames from `shares_by`. That of dates has a row a day, or a row for each number.
    by_group: pd.DataFrame | None = None
    by_date: pd.DataFrame | None = None


def of_model(model: TopicModel) -> dict[str, Any]:
    """The part of the page's `data` that needs no corpus. A word is its place in `words`."""
    topic_word = scipy.sparse.csr_matrix(model.word_topic.T, dtype=np.float64, copy=True)
    topic_word.eliminate_zeros()
    carried = carried_counts(topic_word, model.word_totals)
    columns = carried_words(carried, model.word_totals)
    words = model.word_names[columns].tolist()
    places = {word: place for place, word in enumerate(words)}
    return {
        "fingerprint": _fingerprint(model),
        "words": words,
        "nWords": model.n_words,
        "shownWords": SHOWN_WORDS,
        "totals": _short(model.word_totals[columns], _COUNT_DIGITS),
        # The number of topics that hold each word, and whether the page has all of those counts.
        "spread": topic_word.getnnz(axis=0)[columns].tolist(),
        "complete": carried.nnz == topic_word.nnz,
        "forms": [(form, places[word]) for form, word in _forms(model) if word in places],
        "topics": _topics(model, topic_word, carried[:, columns]),
        "stability": None if model.stability is None else _short(model.stability),
    }


def of_corpus(model: TopicModel, findings: Findings) -> dict[str, Any]:
    """The rest of the page's `data`."""
    typical, coherence = findings.typical, findings.coherence
    scored = coherence is not None and not np.isnan(coherence).all()
    return {
        "coherence": _short(coherence) if scored else None,
        "documents": None if typical is None else _documents(model, typical),
        "groups": None if findings.by_group is None else trends.groups(findings.by_group),
        "dates": None if findings.by_date is None else trends.dates(findings.by_date),
    }


def _short(values: Any, digits: int = 6) -> list[float | None]:
    """Numbers as JSON writes them shortest: whole ones exactly, and others to `digits` digits."""
    values = np.asarray(values, float)
    magnitudes = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    scales = 10 ** np.clip(digits - 1 - magnitudes, 0, 22)
    rounded = np.round(values * scales) / scales
    short, whole = rounded.astype(object), rounded == np.floor(rounded)
    short[whole], short[np.isnan(values)] = rounded[whole].astype(np.int64), None
    return short.tolist()


def _fingerprint(model: TopicModel) -> str:
    """Keeps a reader's names to this model, and lets go of them once its own names change."""
    return hashlib.sha256(json.dumps([model.names, _short(model.shares)]).encode()).hexdigest()[:16]


def _forms(model: TopicModel) -> list[tuple[str, str]]:
    """The inflected forms that the vectorizer folds, each with its lemma."""
    return [] if model.vectorizer is None else list(model.vectorizer.lemmas_.items())


def _topics(model: TopicModel, topic_word: Sparse, carried: Sparse) -> list[dict[str, Any]]:
    """Each topic's name, place on the map, and carried words, commonest first."""
    shares, profile = model.shares, topic_map.profiles(topic_word)
    circles = topic_map.circles(profile, shares).round(5).tolist()
    similar = topic_map.similar_topics(profile, _SIMILAR_TOPICS)
    cells = carried.tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    words, counts = cells.col[order].tolist(), _short(cells.data[order], _COUNT_DIGITS)
    return [
        {
            "name": model.names[topic],
            "named": topic in model.given_names,
            "share": share,
            "circle": circles[topic],
            "similar": [(other, round(overlap, 3)) for other, overlap in similar[topic]],
            "words": words[start:stop],
            "counts": counts[start:stop],
        }
        for topic, (share, (start, stop)) in enumerate(
            zip(_short(shares), pairwise(carried.indptr), strict=True)
        )
    ]


def _documents(model: TopicModel, typical: pd.DataFrame) -> list[list[tuple[Any, ...]]]:
    """Each topic's typical documents: label, share, passage, and the lengths of its parts."""
    preprocess = str if model.vectorizer is None else model.vectorizer.build_preprocessor()
    marker, top_words = Marker(preprocess, _forms(model)), model.top_words(SHOWN_WORDS)
    documents: list[list[tuple[Any, ...]]] = [[] for _ in top_words]
    columns = typical[["topic", "document", "share", "text"]]
    for topic, label, share, text in columns.itertuples(index=False):
        parts = marker.passage(text, top_words[topic])
        passage = "".join(parts), list(map(len, parts))
        documents[topic].append((str(label), round(float(share), 4), *passage))
    return documents
