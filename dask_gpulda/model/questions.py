"""Questions that a corpus answers under a model, a slice of documents at a time.

Answers are merged where the documents are, so only something of the size of the topics reaches the
caller. Any number of questions share one pass, in which text is tokenised and inferred once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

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


class Question(Protocol):
    """It may also have `finish(answer)`, which makes the corpus's answer small where that is."""

    def answer(self, documents: Slice, partition: CorpusPart) -> Any:
        """The answer for a slice of the partition, in host memory."""

    def merge(self, answers: Sequence[Any]) -> Any:
        """One answer from those of consecutive documents."""


def answers(
    questions: Sequence[Question], inference: Inference, partition: CorpusPart
) -> list[Any]:
    """Each question's answer for a partition; none at all if it has no documents."""
    by_slice = [
        [question.answer(documents, partition) for question in questions]
        for documents in inference.slices(inference.cells(partition.counts))
    ]
    return merged(questions, by_slice)


def merged(questions: Sequence[Question], parts: Sequence[list[Any]]) -> list[Any]:
    """The `answers` of consecutive parts of a corpus as those of the whole."""
    parts = [part for part in parts if part]
    if len(parts) < 2:
        return parts[0] if parts else []
    by_question = zip(*parts, strict=True)
    return [question.merge(own) for question, own in zip(questions, by_question, strict=True)]


def finished(questions: Sequence[Question], found: list[Any]) -> list[Any]:
    """What the caller gets of the whole corpus's `answers`."""
    return [
        question.finish(answer) if hasattr(question, "finish") else answer
        for question, answer in zip(questions, found, strict=bool(found))
    ]
