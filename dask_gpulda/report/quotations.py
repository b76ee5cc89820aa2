"""Chooses the documents that the page quotes: typical ones, and an example of each main word."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base.devices import to_host
from dask_gpulda.model import excerpts
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.ranking import Leaders, Typical, scrambled
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import passages
from dask_gpulda.report.words import exemplified, forms_by_word
from dask_gpulda.text.documents import is_text

#: Quotations come from this many documents, which the topics share equally within these bounds.
_CANDIDATES, _CANDIDATES_A_TOPIC = 20_000, (12, 1000)
#: Each topic has three typical documents, or one past this many topics, to keep the page small.
_FEW_TOPICS = 2000
#: The characters of all typical documents in which passages are sought, and the bounds for one.
_CHARACTERS, _CHARACTERS_A_DOCUMENT = 10_000_000, (1000, 10_000)
#: A partition sends more texts than are shown, since another may hold near-copies of some.
_SPARE_TEXTS = 5
#: Documents are near-copies if they share this part of the distinct words that either has.
_NEAR_COPY = 0.6
_SKETCH_BINS, _EMPTY_BIN = 64, np.iinfo(np.uint16).max


class Quoted(NamedTuple):
    """Each frame has `topic`, `row`, any `label`, `share` and `text`, a topic's best first."""

    #: With the number of each document's near-`copies`.
    typical: pd.DataFrame
    #: Passages around words. None if the corpus has only counts.
    examples: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Quotations(Question):
    """Asks for each topic's leading documents, with the text of those that the page may quote.

    The answer's frame gains each document's `sketch`, its `text` if it may be typical, and its
    `examples`: a passage for each of the topic's words that no better document holds.
    """

    candidates: Typical
    n_typical: int
    n_characters: int
    #: Topics by words: those that get an example.
    wanted: sparse.csr_matrix
    words: np.ndarray
    #: The inflected forms of those words that have any.
    forms: Mapping[str, list[str]]

    @classmethod
    def of(cls, model: TopicModel) -> Quotations:
        n_typical = 3 if model.n_topics <= _FEW_TOPICS else 1
        n_candidates = np.clip(_CANDIDATES // model.n_topics, *_CANDIDATES_A_TOPIC)
        n_characters = np.clip(_CHARACTERS // (n_typical * model.n_topics), *_CHARACTERS_A_DOCUMENT)
        return cls(
            candidates=Typical(int(n_candidates), None),
            n_typical=n_typical,
            n_characters=int(n_characters),
            wanted=exemplified(model),
            words=model.word_names,
            forms=forms_by_word(model),
        )

    def answer(self, documents: Slice, partition: CorpusPart) -> Leaders:
        return self.candidates.answer(documents, partition)

    def of_partition(self, answers: Sequence[Leaders], partition: CorpusPart) -> Leaders:
        n_documents, frame = self.candidates.of_partition(answers, partition)
        rows = frame["row"].to_numpy()
        distinct, places = np.unique(rows, return_inverse=True)
        held = sparse.csr_matrix(to_host(partition.counts))[distinct] > 0
        frame["sketch"] = pd.Series(list(_sketches(held)[places]), dtype=object)

        originals, _ = _originals(frame, self._n_texts)
        texts = np.full(len(frame), None)
        texts[originals] = excerpts.openings(
            partition.documents, rows[originals], self.words, self.n_characters
        )
        frame["text"] = pd.Series(texts, dtype=object)
        if is_text(partition.documents):
            examples: list[dict[int, str]] = [{} for _ in range(len(frame))]
            holders = self._first_holders(frame["ranking"].to_numpy(), held[places])
            whole_texts = excerpts.texts(partition.documents, rows[list(holders)])
            for (place, columns), text in zip(holders.items(), whole_texts, strict=True):
                found = passages.around(text, map(self._spellings, columns))
                examples[place] = {c: one for c, one in zip(columns, found, strict=True) if one}
            frame["examples"] = pd.Series(examples, dtype=object)
        return Leaders(n_documents, frame)

    def merge(self, answers: Sequence[Leaders]) -> Leaders:
        n_documents, frame = self.candidates.merge(answers)
        originals, _ = _originals(frame, self._n_texts)
        texts = np.full(len(frame), None)
        texts[originals] = frame["text"].to_numpy()[originals]
        frame["text"] = pd.Series(texts, dtype=object)
        if "examples" in frame:
            seen: set[tuple[int, int]] = set()
            examples = []
            for topic, own in zip(frame["ranking"], frame["examples"], strict=True):
                examples.append({c: one for c, one in own.items() if (topic, c) not in seen})
                seen.update((topic, column) for column in own)
            frame["examples"] = pd.Series(examples, dtype=object)
        return Leaders(n_documents, frame)

    def finish(self, leaders: Leaders) -> Quoted:
        frame = leaders.frame.rename(
            columns={"ranking": "topic", "value": "share", "document": "label"}
        )
        sources = frame.filter(["topic", "row", "label", "share", "text"])
        originals, copies = _originals(leaders.frame, self.n_typical)
        typical = sources.iloc[originals].assign(copies=copies)
        examples = None
        if "examples" in frame:
            needed = list(self._needed_examples(frame))
            examples = sources.iloc[[place for place, _ in needed]]
            examples = examples.assign(text=[text for _, text in needed])
        return Quoted(typical.dropna(subset="text"), examples)

    def _needed_examples(self, frame: pd.DataFrame) -> Iterator[tuple[int, str]]:
        """Places and passages. A word needs none if an earlier passage of its topic holds it."""
        said: defaultdict[int, str] = defaultdict(str)
        rows = zip(frame["topic"].tolist(), frame["examples"], strict=True)
        for place, (topic, examples) in enumerate(rows):
            for column, text in examples.items():
                if not any(passages.places_of(self._spellings(column), said[topic])):
                    said[topic] += f" | {passages.folded(text)}"
                    yield place, text

    @property
    def _n_texts(self) -> int:
        return self.n_typical + _SPARE_TEXTS

    def _spellings(self, column: int) -> list[str]:
        return [self.words[column], *self.forms.get(self.words[column], ())]

    def _first_holders(self, topics: np.ndarray, held: Any) -> dict[int, list[int]]:
        """By row of `held`, the wanted words that a document is the first of its topic to hold."""
        places, columns = held.multiply(self.wanted[topics]).sorted_indices().nonzero()
        _, firsts = np.unique(topics[places] * len(self.words) + columns, return_index=True)
        holders: dict[int, list[int]] = {}
        for place, column in zip(places[firsts].tolist(), columns[firsts].tolist(), strict=True):
            holders.setdefault(place, []).append(column)
        return holders


def _sketches(held: Any) -> np.ndarray:
    """For each document, the least hash of its words in each bin (Li, Owen and Zhang, 2012)."""
    hashes = scrambled(np.arange(1, held.shape[1] + 1, dtype=np.uint64))
    bins = (hashes % np.uint64(_SKETCH_BINS)).astype(np.intp)
    values = (hashes >> np.uint64(49)).astype(np.uint16)
    sketches = np.full(held.shape[0] * _SKETCH_BINS, _EMPTY_BIN, np.uint16)
    first_bins = np.repeat(np.arange(held.shape[0]) * _SKETCH_BINS, np.diff(held.indptr))
    np.minimum.at(sketches, first_bins + bins[held.indices], values[held.indices])
    return sketches.reshape(-1, _SKETCH_BINS)


def _originals(frame: pd.DataFrame, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each topic's first `n` documents that are near-copies of no better one.

    Gives their places in `frame`, and the number of each one's own near-copies there.
    """
    _, firsts, sizes = np.unique(frame["ranking"], return_index=True, return_counts=True)
    # These are all topics by ranks. Past a topic's last document, all count as copies.
    is_document = np.arange(sizes.max(initial=0)) < sizes[:, None]
    is_copy, n_copies = ~is_document, np.full(is_document.shape, -1)
    sketches = np.full((*is_document.shape, _SKETCH_BINS), _EMPTY_BIN, np.uint16)
    sketches[is_document] = np.reshape(frame["sketch"].tolist(), (-1, _SKETCH_BINS))
    n_found = np.zeros(len(sizes), int)
    for rank in range(is_document.shape[1]):
        (topics,) = np.nonzero((n_found < n) & ~is_copy[:, rank:].all(axis=1))
        later, own = sketches[topics, rank:], sketches[topics, rank, None]
        either = (np.minimum(later, own) != _EMPTY_BIN).sum(axis=2)
        shared = ((later == own) & (own != _EMPTY_BIN)).sum(axis=2)
        alike = shared >= _NEAR_COPY * either
        is_original = ~is_copy[topics, rank]
        n_copies[topics[is_original], rank] = alike[is_original].sum(axis=1) - 1
        n_found[topics] += is_original
        is_copy[topics, rank:] |= alike
    topics, ranks = np.nonzero(n_copies >= 0)
    return firsts[topics] + ranks, n_copies[topics, ranks]
