"""What the page's script knows of a model and a corpus, as values that JSON can hold."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.base.devices import Sparse
from dask_gpulda.model import hierarchy
from dask_gpulda.model.identity import identity
from dask_gpulda.model.timeline import Timeline
from dask_gpulda.model.token_topics import token_topics
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import estimates, passages, topic_map, trust
from dask_gpulda.report.estimates import short
from dask_gpulda.report.periods import Spans
from dask_gpulda.report.quotations import Quoted
from dask_gpulda.report.words import (
    SHOWN_WORDS,
    carried_counts,
    carried_words,
    forms_by_word,
    topic_word_of,
)

_SIMILAR_TOPICS = 3
#: Counts that are averaged over sweeps have fractions, and make up most of the page.
_COUNT_DIGITS = 4
_SHOWN_COEFFICIENTS = 8
#: The words of this many passages get their topics, and each topic's best passage comes first.
_MOST_COLOURED = 1000
#: Past this many topics, the hierarchy would take longer than all the rest of the page.
_MOST_TOPICS_IN_A_TREE = 2000


class ByGroups(NamedTuple):
    """Frames from `prevalence`, of the largest of `n_groups` and of the whole corpus."""

    shares: pd.DataFrame
    overall: pd.DataFrame
    n_groups: int


class OverTime(NamedTuple):
    """Frames from `prevalence` by the timeline's periods, `trends`, and `words_by` by `Spans`."""

    timeline: Timeline
    shares: pd.DataFrame
    trends: pd.DataFrame | None
    words: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Findings:
    """What a corpus shows of a model's topics. The page leaves out whatever is None."""

    quoted: Quoted | None = None
    #: Each topic's NPMI, or NaN for one that has no pair of words.
    coherence: np.ndarray | None = None
    by_group: ByGroups | None = None
    over_time: OverTime | None = None
    #: Whether the intervals allow for clusters of documents.
    clustered: bool = False


def page_data(model: TopicModel, find: Callable[[], Findings]) -> dict[str, Any]:
    """The model's part is laid out while `find` goes through a corpus, and waits for workers."""
    topic_word = topic_word_of(model)
    profile = topic_map.profiles(topic_word)
    # Not in the thread: scikit-learn fails if it meets cuDF while `find` is importing that.
    points = topic_map.embedded(profile, model.shares)
    with ThreadPoolExecutor(1, "report") as pool:
        model_part = pool.submit(_of_model, model, topic_word, profile, points)
        corpus_part = _of_corpus(model, find())
    return {**model_part.result(), **corpus_part}


def _of_model(
    model: TopicModel, topic_word: Sparse, profile: Sparse, points: np.ndarray
) -> dict[str, Any]:
    """The part of the page's `data` that needs no corpus. A word is its place in `words`."""
    carried = carried_counts(topic_word, model.word_totals)
    columns = carried_words(carried, model.word_totals)
    words = model.word_names[columns].tolist()
    forms = forms_by_word(model)
    return {
        "identity": identity(model),
        "words": words,
        "nWords": model.n_words,
        "shownWords": SHOWN_WORDS,
        "totals": short(model.word_totals[columns], _COUNT_DIGITS),
        # The number of topics that hold each word, and whether the page has all of those counts.
        "spread": topic_word.getnnz(axis=0)[columns].tolist(),
        "complete": carried.nnz == topic_word.nnz,
        "forms": [
            (form, place) for place, word in enumerate(words) for form in forms.get(word, ())
        ],
        "topics": _topics(model, carried[:, columns], profile, points),
        "stability": None if model.stability is None else short(model.stability),
        "tree": _tree(model),
        "labels": _labels(model),
        "covariates": _covariates(model),
    }


def _of_corpus(model: TopicModel, findings: Findings) -> dict[str, Any]:
    """The rest of the page's `data`."""
    coherence, by_group = findings.coherence, findings.by_group
    scored = coherence is not None and not np.isnan(coherence).all()
    return {
        "coherence": short(coherence) if scored else None,
        "documents": None if findings.quoted is None else _documents(model, findings.quoted),
        "groups": None if by_group is None else estimates.groups(*by_group),
        **_over_time(findings.over_time),
        "clustered": findings.clustered,
    }


def _over_time(found: OverTime | None) -> dict[str, Any]:
    data: dict[str, Any] = dict.fromkeys(["dates", "trends", "spans"])
    if found is None or (dates := estimates.dates(found.shares, found.timeline)) is None:
        return data
    data["dates"] = dates
    if found.trends is not None:
        data["trends"] = estimates.trends(found.trends)
    if found.words is not None:
        spans = Spans.of(found.timeline)
        data["spans"] = estimates.words_by_span(found.words, spans, dates)
    return data


def _tree(model: TopicModel) -> list[list[int]] | None:
    """The two nodes that each branch joins."""
    if not 2 < model.n_topics <= _MOST_TOPICS_IN_A_TREE:
        return None
    return hierarchy.linkage(model)[:, :2].astype(int).tolist()


def _labels(model: TopicModel) -> list[str | None] | None:
    """For a `LabeledLDA`, each topic's label, or None if it is free."""
    if (annex := model.annexes.get("labels")) is None:
        return None
    return [None if label < 0 else str(annex["classes"][label]) for label in annex["topic_labels"]]


def _covariates(model: TopicModel) -> list[list[tuple[str, float]]] | None:
    """For a `CovariateLDA`, each topic's largest coefficients after the intercept, with terms."""
    if (annex := model.annexes.get("covariates")) is None:
        return None
    terms = np.array(annex["design"]["names"][1:], object)
    shown = []
    for own in annex["coefficients"][1:, : model.n_topics].T:
        largest = np.argsort(-np.abs(own), kind="stable")[:_SHOWN_COEFFICIENTS]
        shown.append(list(zip(terms[largest], short(own[largest], 3), strict=True)))
    return shown


def _topics(
    model: TopicModel, carried: Sparse, profile: Sparse, points: np.ndarray
) -> list[dict[str, Any]]:
    """Each topic's name, place on the map, and carried words, commonest first."""
    circles = topic_map.circles(points, model.shares).round(5).tolist()
    similar = topic_map.similar_topics(profile, _SIMILAR_TOPICS)
    doubts = trust.doubts(model)
    cells = carried.tocoo()
    order = np.lexsort((cells.col, -cells.data, cells.row))
    words, counts = cells.col[order].tolist(), short(cells.data[order], _COUNT_DIGITS)
    shares = short(model.shares)
    return [
        {
            "name": model.names[topic],
            "named": topic in model.given_names,
            "share": shares[topic],
            **({"doubt": doubt._asdict()} if (doubt := doubts[topic]) else {}),
            "circle": circles[topic],
            "similar": [(other, round(overlap, 3)) for other, overlap in similar[topic]],
            "words": words[start:stop],
            "counts": counts[start:stop],
        }
        for topic, (start, stop) in enumerate(pairwise(carried.indptr))
    ]


def _documents(model: TopicModel, quoted: Quoted) -> list[list[dict[str, Any]]]:
    """Each topic's quotations. The typical ones come first, and have a number of `copies`."""
    typical, examples = quoted
    documents: list[list[dict[str, Any]]] = [[] for _ in range(model.n_topics)]
    forms = forms_by_word(model)
    leading = [
        [[word, *forms.get(word, ())] for word in words] for words in model.top_words(SHOWN_WORDS)
    ]
    quotes = list(typical.itertuples())
    shown = [passages.best_passage(quote.text, leading[quote.topic]) for quote in quotes]
    tokens = {}
    if examples is not None and model.vectorizer is not None:
        ranks = typical.groupby("topic").cumcount().to_numpy()
        chosen = np.argsort(ranks, kind="stable")[:_MOST_COLOURED].tolist()
        texts, wholes = [shown[i].text for i in chosen], [quotes[i].text for i in chosen]
        for place, found in zip(chosen, token_topics(model, texts, wholes), strict=True):
            tokens[place] = [
                (term.start, term.end, topic)
                for term, topic in zip(found.terms, found.topics.tolist(), strict=True)
                if 0 <= topic < model.n_topics
            ]
    for place, quote in enumerate(quotes):
        parts = passages.coloured(shown[place], tokens.get(place, ()))
        documents[quote.topic].append({**_source(quote), "copies": quote.copies, "parts": parts})
    for quote in () if examples is None else examples.itertuples():
        documents[quote.topic].append({**_source(quote), "parts": [quote.text]})
    return documents


def _source(quote: Any) -> dict[str, Any]:
    """A label that only repeats the row's number is left out."""
    source = {"row": quote.row, "share": round(float(quote.share), 3)}
    label = str(getattr(quote, "label", quote.row))
    return source if label == str(quote.row) else {**source, "label": label}
