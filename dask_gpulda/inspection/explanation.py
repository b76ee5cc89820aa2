"""Why one text got its topics: the topic of each of its words."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import as_model
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.token_topics import token_topics
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text.documents import without_surrogates

#: For the largest topics: Okabe and Ito's colours, which colour-blind readers tell apart. Any
#: further topic is grey.
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#0072b2", "#d55e00")
GREY = "#999999"

_FAINT = "opacity:.55"
_STYLES = {
    "stop word": _FAINT,
    "too common": _FAINT,
    "unknown": "text-decoration:underline dotted",
    "dropped": f"{_FAINT};text-decoration:line-through",
}


class Explanation(pd.DataFrame):
    """`explain`'s frame, which a notebook shows as the text in colour. Its slices are plain frames.

    Attributes
    ----------
    document : str
        The text.
    topics : pandas.DataFrame
        The `topic`, `name`, `share` and `colour` of each topic that has a token, largest first.
    """

    _metadata = ["document", "topics"]

    def stretches(self) -> Iterator[tuple[str, Any]]:
        """The whole text in pieces, each with its row, or None between terms."""
        rows: list[Any] = [*self.itertuples(), None]
        owners = np.full(len(self.document), -1)
        # Pairs of characters and n-grams overlap. The surest of them shows.
        for place in np.argsort(self["probability"].fillna(0).to_numpy(), kind="stable"):
            owners[rows[place].start : rows[place].end] = place
        edges = [*np.flatnonzero(np.diff(owners, prepend=-2)), len(owners)]
        for start, end in itertools.pairwise(edges):
            yield without_surrogates(self.document[start:end]), rows[owners[start]]

    def _repr_html_(self) -> str:
        # Notebooks would typeset whatever lies between two dollar signs.
        opening = '<div class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">'
        colours = dict(zip(self.topics["topic"], self.topics["colour"], strict=True))
        legend = [
            _span(f"{row.topic}: {row.name} ({row.share:.0%})", _background(row.colour, 1), "share")
            for row in self.topics.itertuples()
        ]
        pieces = []
        for piece, row in self.stretches():
            if row is None:
                pieces.append(piece if piece.isspace() else _span(piece, _FAINT, "no token"))
            elif row.status == "known":
                title = f"{row.term}: topic {row.topic}, {row.name}, {row.probability:.0%}"
                pieces.append(_span(piece, _background(colours[row.topic], row.probability), title))
            else:
                pieces.append(_span(piece, _STYLES[row.status], f"{row.term}: {row.status}"))
        key = "  ".join(legend) or "No word of this text has a topic."
        return f"{opening}<p>{key}</p><p>{''.join(pieces)}</p></div>"


def _background(colour: str, probability: float) -> str:
    """Translucent, so that text stays legible in a light or a dark theme."""
    return f"background:{colour}{round(40 + 80 * probability):02x};border-radius:3px"


def _span(text: str, style: str, title: str) -> str:
    return f'<span style="{style}" title="{html.escape(title)}">{html.escape(text)}</span>'


def explain(model: Any, text: str) -> Explanation:
    """The topic of each word of one text, under the shares that `transform` gives it.

    Parameters
    ----------
    model : LDA
        A fitted model of text.
    text : str
        One document.

    Returns
    -------
    pandas.DataFrame
        A row for each word, phrase and counted n-gram, in order: its `start` and `end` in `text`,
        its `term`, its likeliest `topic`, that topic's `probability` and `name`, its `status`, and
        the `text` that it came from. Only a "known" term has a topic; the others are "stop word",
        "too common", "unknown" or, if a dropped topic takes them, "dropped".

    Examples
    --------
    >>> from dask_gpulda import LDA
    >>> lda = LDA.from_topic_word([[9, 0], [0, 9]], ["rocket", "bread"])
    >>> explain(lda, "Bread, rye")[["start", "end", "term", "topic", "status"]]
       start  end   term  topic   status
    0      0    5  bread      1    known
    1      7   10    rye   <NA>  unknown
    """
    fitted = as_model("model", model)
    if not isinstance(text, str):
        raise InputError(f"explain takes one document as a string, not {type(text).__name__}")
    tokens = _tokens(fitted, text)
    assert fitted.vectorizer is not None
    counts = fitted.vectorizer.count_partition([text], "cpu")
    (shares,) = Inference(fitted, "cpu", trusted=True).shares(counts)
    present = sorted(set(tokens["topic"].dropna()), key=lambda topic: (-shares[topic], topic))
    explanation = Explanation(tokens)
    explanation.document = text
    explanation.topics = pd.DataFrame(
        {
            "topic": present,
            "name": [fitted.names[topic] for topic in present],
            "share": [float(shares[topic]) for topic in present],
            "colour": [*COLOURS, *[GREY] * len(present)][: len(present)],
        }
    )
    return explanation


def _tokens(model: TopicModel, text: str) -> pd.DataFrame:
    ((terms, topics, probabilities),) = token_topics(model, [text])
    is_dropped = topics >= model.n_topics
    topic = pd.Series(topics, dtype="Int64").mask((topics < 0) | is_dropped)
    statuses = np.array([term.status for term in terms], object)
    pieces = [without_surrogates(text[term.start : term.end]) for term in terms]
    return pd.DataFrame(
        {
            "start": np.array([term.start for term in terms], np.int64),
            "end": np.array([term.end for term in terms], np.int64),
            "term": np.array([term.term for term in terms], object),
            "topic": topic,
            "probability": np.where(is_dropped, np.nan, probabilities),
            "name": topic.map(dict(enumerate(model.names))).astype(object),
            "status": np.where(is_dropped, "dropped", statuses),
            "text": np.array(pieces, object),
        }
    )
