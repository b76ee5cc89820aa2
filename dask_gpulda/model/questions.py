"""Questions that a corpus answers under a model, a slice of documents at a time.

Answers are merged where the documents are, so only something of the size of the topics reaches the
caller. Any number of questions share one pass, in which text is tokenised and inferred once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from dask_gpulda.model.inference import Inference, Slice
from dask_gpulda.text.unknown import Unknown


class CorpusPart(NamedTuple):
    """Documents in one process, and what goes with them row for row."""

    #: In the model's columns.
    counts: Any
    #: As the user gave them if they are text, and otherwise `counts`.
    documents: Any
    #: The documents' labels, if they have any.
    labels: Any
    #: Frames by the name under which a question asks for them.
    columns: Mapping[str, pd.DataFrame]
    #: The tokens that the model lacks, if they were asked for.
    unknown: Unknown | None

    def frame(self, name: str, documents: Slice) -> pd.DataFrame:
        """A slice's rows of one of the `columns`."""
        return self.columns[name].iloc[documents.rows]


class Question(ABC):
    """Its answers are in host memory. By default they are named tuples of sums."""

    @abstractmethod
    def answer(self, documents: Slice, partition: CorpusPart) -> Any:
        """The answer for a slice of the partition."""

    def merge(self, answers: Sequence[Any]) -> Any:
        """One answer from those of consecutive documents."""
        return answers[0]._make(map(sum, zip(*answers, strict=True)))

    def of_partition(self, answers: Sequence[Any], partition: CorpusPart) -> Any:
        """A partition's answer, from those of its slices."""
        return self.merge(answers) if len(answers) > 1 else answers[0]

    def finish(self, answer: Any) -> Any:
        """What the caller gets of the whole corpus's answer, made small where that is."""
        return answer


def answers(
    questions: Sequence[Question], inference: Inference, partition: CorpusPart
) -> list[Any]:
    """Each question's answer for a partition; none at all if it has no documents."""
    by_slice = [
        [question.answer(documents, partition) for question in questions]
        for documents in inference.slices(inference.cells(partition.counts))
    ]
    pairs = zip(questions, zip(*by_slice, strict=True), strict=False)
    return [question.of_partition(own, partition) for question, own in pairs]


def merged(questions: Sequence[Question], parts: Sequence[list[Any]]) -> list[Any]:
    """The `answers` of consecutive parts of a corpus as those of the whole."""
    parts = [part for part in parts if part]
    if len(parts) < 2:
        return parts[0] if parts else []
    by_question = zip(*parts, strict=True)
    return [question.merge(own) for question, own in zip(questions, by_question, strict=True)]


def finished(questions: Sequence[Question], found: list[Any]) -> list[Any]:
    """What the caller gets of the whole corpus's `answers`."""
    return [question.finish(answer) for question, answer in zip(questions, found, strict=False)]
