"""The documents that are most typical of each topic, or most like a given one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.backend import twin
from dask_gpulda.base.alignment import in_pandas
from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, array_module, to_host
from dask_gpulda.model.inference import Slice, document_sums
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel

#: A document of this many tokens has its shares halved when typical documents are ranked.
_SHORT_DOCUMENT = 25

#: Gives the texts of some rows of a partition's documents.
Quote = Callable[[Any, np.ndarray], list[str]]


class Leaders(NamedTuple):
    """The best documents so far in each of some rankings."""

    n_documents: int
    #: A row for each: its `ranking`, `score`, shown `value`, `row` and `content`, and where there
    #: are any its `document` label and `text`. Each ranking's rows come best first.
    frame: pd.DataFrame


@dataclass(frozen=True)
class _Best(Question):
    """Asks for the `n` best documents in each ranking. Of equal documents only the first counts."""

    n: int
    quote: Quote | None

    @abstractmethod
    def _scores(self, documents: Slice) -> tuple[Array, Array]:
        """Documents by rankings: what documents are ranked by, and what is shown for them."""

    def answer(self, documents: Slice, partition: CorpusPart) -> Leaders:
        scores, values = self._scores(documents)
        xp, content = array_module(scores), _content(documents.cells)
        eligible = (documents.lengths > 0) & xp.asarray(~pd.Index(content).duplicated())
        by_ranking = xp.ascontiguousarray((scores * eligible[:, None]).T)
        largest = twin(documents.inference.device).infer.largest
        best, rows = map(to_host, largest(by_ranking, min(self.n, len(scores))))
        ranking, rank = np.nonzero(best > 0)
        row = rows[ranking, rank].astype(np.int64)
        frame = pd.DataFrame(
            {
                "ranking": ranking,
                "score": best[ranking, rank],
                "value": to_host(values[xp.asarray(row), xp.asarray(ranking)]),
                "row": row,
                "content": content[row],
            }
        )
        if partition.labels is not None:
            labels = partition.labels.take(documents.rows.start + row)
            frame["document"] = in_pandas(labels).to_flat_index()
        if self.quote is not None:
            texts = self.quote(partition.documents, documents.rows.start + row)
            frame["text"] = pd.Series(texts, dtype=object).array
        return Leaders(len(scores), frame)

    def merge(self, answers: Sequence[Leaders]) -> Leaders:
        firsts = list(accumulate((answer.n_documents for answer in answers), initial=0))
        frame = pd.concat(
            answer.frame.assign(row=answer.frame["row"] + first)
            for answer, first in zip(answers, firsts, strict=False)
        )
        frame = frame.sort_values(["ranking", "score", "row"], ascending=[True, False, True])
        best = frame.drop_duplicates(["ranking", "content"]).groupby("ranking").head(self.n)
        return Leaders(firsts[-1], best.reset_index(drop=True))


@dataclass(frozen=True)
class Typical(_Best):
    """Asks for the documents with most of each topic, very short ones held back."""

    def _scores(self, documents: Slice) -> tuple[Array, Array]:
        # Three words can be all of one topic and still show nothing of it.
        weights = documents.lengths / (documents.lengths + _SHORT_DOCUMENT)
        return documents.shares * weights.astype(np.float32)[:, None], documents.shares

    def frame(self, leaders: Leaders, model: TopicModel) -> pd.DataFrame:
        """The columns topic, rank, document, share, name and row. An empty topic has no rows."""
        found = _ranked(leaders).rename(columns={"ranking": "topic", "value": "share"})
        found["name"] = np.array(model.names, dtype=object)[found["topic"]]
        found = found.filter(["topic", "rank", "document", "share", "name", "row", "text"])
        return found[~model.empty[found["topic"]]].reset_index(drop=True)


@dataclass(frozen=True)
class Similar(_Best):
    """Asks for the documents whose shares are most like `shares`, by Bhattacharyya coefficient."""

    shares: np.ndarray

    def _scores(self, documents: Slice) -> tuple[Array, Array]:
        xp = array_module(documents.shares)
        terms = xp.sqrt(documents.shares * xp.asarray(self.shares))
        similarity = terms.sum(axis=1, keepdims=True, dtype=np.float64)
        similarity = xp.minimum(similarity, 1).astype(np.float32)
        return similarity, similarity

    def frame(self, leaders: Leaders) -> pd.DataFrame:
        """The columns rank, document, similarity and row."""
        found = _ranked(leaders).rename(columns={"value": "similarity"})
        return found.filter(["rank", "document", "similarity", "row", "text"])


def _ranked(leaders: Leaders) -> pd.DataFrame:
    frame = leaders.frame
    document = frame.get("document", frame["row"])
    return frame.assign(rank=frame.groupby("ranking").cumcount(), document=document)


def _content(cells: Cells) -> np.ndarray:
    """A hash of each document's counts. Copies that differ in spacing or case get the same."""
    mixed = cells.words.astype(np.uint64) << np.uint64(32) | cells.counts.view(np.uint32)
    return to_host(document_sums(cells, scrambled(mixed) * (cells.counts > 0), np.uint64))


def scrambled(numbers: Array) -> Array:
    """Replace each of some uint64 `numbers` by its hash."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        numbers ^= numbers >> np.uint64(31)
        numbers *= np.uint64(multiplier)
    numbers ^= numbers >> np.uint64(31)
    return numbers
