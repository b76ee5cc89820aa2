"""Chooses the documents that the page quotes: typical ones, and an example of each main word."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart
from dask_gpulda.model.ranking import Leaders, Typical, scrambled
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import excerpts, passages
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
class Quotations:
    """Asks for each topic's leading documents, with the text of those that the page may quote.

    The answer's frame gains each document's `sketch`, its `text` if it may be typical, and its
    `examples`: a passage for each of the topic's words that no better document holds.
    """

    candidates: Typical
    n_typical: int
    n_characters: int
    #: For each topic, the columns of the words that get an example.
    wanted: Sequence[np.ndarray]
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
        n_documents, frame = self.candidates.answer(documents, partition)
        rows, places = np.unique(frame["row"], return_inverse=True)
        starts, words, counts = documents.cells.on_host()
        held = sparse.csr_matrix((counts > 0, words, starts), (n_documents, len(self.words)))[rows]
        held.eliminate_zeros()
        frame["sketch"] = pd.Series(list(_sketches(held)[places]), dtype=object)
        rows += documents.rows.start

        originals = np.array([place for place, _ in _originals(frame, self._n_texts)], np.intp)
        texts = np.full(len(frame), None)
        texts[originals] = excerpts.openings(
            partition.documents, rows[places[originals]], self.words, self.n_characters
        )
        frame["text"] = pd.Series(texts, dtype=object)
        if is_text(partition.documents):
            examples: list[dict[int, str]] = [{} for _ in range(len(frame))]
            holders = self._first_holders(frame, held, places)
            whole_texts = excerpts.texts(partition.documents, rows[places[list(holders)]])
            for (place, columns), text in zip(holders.items(), whole_texts, strict=True):
                found = passages.around(text, map(self._spellings, columns))
                examples[place] = {c: one for c, one in zip(columns, found, strict=True) if one}
            frame["examples"] = pd.Series(examples, dtype=object)
        return Leaders(n_documents, frame)

    def merge(self, answers: Sequence[Leaders]) -> Leaders:
        n_documents, frame = self.candidates.merge(answers)
        texts = np.full(len(frame), None)
        for place, _ in _originals(frame, self._n_texts):
            texts[place] = frame["text"].iat[place]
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
        copies = dict(_originals(leaders.frame, self.n_typical))
        typical = sources.iloc[list(copies)].assign(copies=list(copies.values()))
        examples = None
        if "examples" in frame:
            needed = list(self._needed_examples(frame))
            examples = sources.iloc[[place for place, _ in needed]]
            examples = examples.assign(text=[text for _, text in needed])
        return Quoted(typical.dropna(subset="text"), examples)

    def _needed_examples(self, frame: pd.DataFrame) -> Iterator[tuple[int, str]]:
        """Places and passages. A word needs none if an earlier passage of its topic holds it."""
        for own in frame.groupby("topic").indices.values():
            said = ""
            for place, examples in zip(own, frame["examples"].iloc[own], strict=True):
                for column, text in examples.items():
                    if not any(passages.places_of(self._spellings(column), said)):
                        said += f" | {passages.folded(text)}"
                        yield place, text

    @property
    def _n_texts(self) -> int:
        return self.n_typical + _SPARE_TEXTS

    def _spellings(self, column: int) -> list[str]:
        return [self.words[column], *self.forms.get(self.words[column], ())]

    def _first_holders(
        self, frame: pd.DataFrame, held: Any, places: np.ndarray
    ) -> dict[int, list[int]]:
        """By place in `frame`, the wanted words that a document is its topic's first to hold."""
        holders: dict[int, list[int]] = {}
        for topic, own in frame.groupby("ranking").indices.items():
            if len(wanted := self.wanted[topic]):
                by_word = held[places[own]][:, wanted].tocsc()
                (found,) = np.nonzero(np.diff(by_word.indptr))
                firsts = own[by_word.indices[by_word.indptr[found]]]
                for place, column in zip(firsts.tolist(), wanted[found].tolist(), strict=True):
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


def _originals(frame: pd.DataFrame, n: int) -> Iterator[tuple[int, int]]:
    """Each topic's first `n` documents that are near-copies of no better one.

    Each is given as its place in `frame`, and the number of its own near-copies there.
    """
    all_sketches = np.array(frame["sketch"].tolist())
    for own in frame.groupby("ranking").indices.values():
        sketches, n_found = all_sketches[own], 0
        filled = sketches != _EMPTY_BIN
        is_copy = np.zeros(len(own), bool)
        for rank, place in enumerate(own):
            shared = ((sketches[rank:] == sketches[rank]) & filled[rank]).sum(axis=1)
            alike = shared >= _NEAR_COPY * (filled[rank:] | filled[rank]).sum(axis=1)
            if not is_copy[rank]:
                yield int(place), int(alike.sum()) - 1
                n_found += 1
            is_copy[rank:] |= alike
            if n_found == n or is_copy[rank:].all():
                break
