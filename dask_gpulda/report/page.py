"""Fills the templates. Words and documents reach the page as JSON, and are only set as text."""

from __future__ import annotations

import base64
import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
import scipy.sparse

from dask_gpulda.base.devices import Sparse
from dask_gpulda.model import quality
from dask_gpulda.report import topic_map
from dask_gpulda.report.words import RELEVANCE_STEPS, SHOWN_WORDS, carried_counts
from dask_gpulda.version import __version__

_SCRIPTS = ("common.js", "list.js", "topic.js", "map.js", "curve.js", "start.js")
_SIMILAR_TOPICS = 3
_SUMMARY_TOPICS = 12


class Document(NamedTuple):
    """A typical document of a topic."""

    row: int
    share: float
    text: str


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["thousands"] = lambda number: f"{round(number):,}"
    return environment


def _inline(*names: str) -> dict[str, str]:
    """The files' text, and the hash by which the page's security policy allows only that."""
    assets = resources.files(__package__) / "assets"
    text = "\n".join((assets / name).read_text(encoding="utf-8") for name in names)
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def _short(values: np.ndarray) -> list[float]:
    """Numbers as JSON writes them shortest: whole ones exactly, others to six digits."""
    return [int(v) if v.is_integer() else float(f"{v:.6g}") for v in values.astype(float).tolist()]


def _topics(word_topic: Sparse, words: np.ndarray) -> dict[str, Any]:
    """What the page knows of words and topics. A topic's words come commonest first."""
    topic_word = scipy.sparse.csr_matrix(word_topic.T, dtype=np.float64, copy=True)
    topic_word.eliminate_zeros()
    topic_word.sort_indices()
    word_totals, shares = quality.totals(word_topic, axis=1), quality.shares(word_topic)
    carried = carried_counts(topic_word, word_totals)
    used, word_ids = np.unique(carried.indices, return_inverse=True)
    profile = topic_map.profiles(topic_word)
    circles = topic_map.circles(profile, shares)
    topics = []
    for topic, similar in enumerate(topic_map.similar_topics(profile, _SIMILAR_TOPICS)):
        own = slice(*carried.indptr[topic : topic + 2])
        order = np.lexsort((word_ids[own], -carried.data[own]))
        topics.append(
            {
                "share": shares[topic],
                "circle": circles[topic].round(5).tolist(),
                "similar": similar,
                "words": word_ids[own][order].tolist(),
                "counts": _short(carried.data[own][order]),
            }
        )
    return {"words": words[used].tolist(), "totals": _short(word_totals[used]), "topics": topics}


def render_page(
    word_topic: Sparse,
    words: np.ndarray,
    *,
    n_sweeps: int,
    diversity: float,
    history: Sequence[Mapping[str, Any]] = (),
    coherence: np.ndarray | None = None,
    documents: Sequence[Sequence[Document]] | None = None,
) -> str:
    """The report, as one HTML page that needs no other file and no network.

    Parameters
    ----------
    word_topic : SciPy sparse matrix
        Words x topics: the counts, without the prior.
    words : ndarray of str
    n_sweeps, diversity
        Shown in the heading.
    history : sequence of mappings
        Those with a `log_likelihood` are drawn against their `sweep`.
    coherence : ndarray, optional
        Each topic's NPMI.
    documents : optional
        Each topic's typical documents.
    """
    curve = [(entry["sweep"], entry.get("log_likelihood")) for entry in history]
    curve = [(int(x), float(y)) for x, y in curve if y is not None and math.isfinite(y)]
    data = {
        **_topics(word_topic, words),
        "shownWords": SHOWN_WORDS,
        "curve": curve,
        "coherence": None if coherence is None else _short(coherence),
        "documents": documents,
    }
    return (
        _templates()
        .get_template("page.html")
        .render(
            data=data,
            **_sizes(word_topic),
            n_sweeps=n_sweeps,
            diversity=diversity,
            mean_coherence=None if coherence is None else coherence.mean(),
            relevance_step=1 / RELEVANCE_STEPS,
            style=_inline("page.css"),
            script=_inline(*_SCRIPTS),
            version=__version__,
        )
    )


def render_summary(heading: str, word_topic: Sparse, top_words: Any, n_sweeps: int) -> str:
    """A table of the largest topics for a notebook, with no script and no style sheet."""
    shares = quality.shares(word_topic)
    largest = np.argsort(-shares, kind="stable")[:_SUMMARY_TOPICS]
    rows = [(topic, shares[topic], top_words[topic]) for topic in largest]
    template = _templates().get_template("summary.html")
    return template.render(heading=heading, rows=rows, n_sweeps=n_sweeps, **_sizes(word_topic))


def _sizes(word_topic: Sparse) -> dict[str, float]:
    n_words, n_topics = word_topic.shape
    tokens = quality.totals(word_topic, axis=0)
    return {
        "n_words": n_words,
        "n_topics": n_topics,
        "n_tokens": tokens.sum(),
        "n_empty": np.count_nonzero(tokens == 0),
    }
