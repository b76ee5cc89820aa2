"""Keeps a model from counting a document twice."""

from __future__ import annotations

import warnings
from typing import Any

from dask_gpulda.base import sketch
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.errors import InputError
from dask_gpulda.model.identity import COUNTED
from dask_gpulda.model.topic_model import TopicModel

#: The shares of new input that the model may have counted, short of a refusal and of a warning.
_REFUSED, _NAMED = 0.5, 0.05
#: The share of new input that may repeat the rest of it, short of a warning.
_REPEATS_NAMED = 0.25


class Admission:
    """Called with a fit's scanned counts. `annexes` is then what its model is to keep of them.

    `before` is the model that is being updated. With `count_again`, nothing is refused.
    """

    def __init__(
        self, n_words: int, before: TopicModel | None = None, count_again: bool = False
    ) -> None:
        self._is_checked = before is not None and not count_again
        self._earlier = {} if before is None else before.annexes.get(COUNTED, {})
        self._known = sketch.Sketches.of(self._earlier, n_words)
        self.hashed_words = self._known.n_words
        self.annexes: dict[str, Any] = {}

    def __call__(self, counts: ScannedCounts) -> None:
        new, n_hashed = counts.sums.sketch, counts.sums.n_hashed
        if self._is_checked:
            _check(self._known.overlap(new))
            _name_repeats(n_hashed - sketch.n_distinct(new), n_hashed)
        documents = self._known.with_batch(new)._asdict()
        self.annexes = {COUNTED: {**self._earlier, "documents": documents}}


def _name_repeats(n_repeats: float, n_documents: int) -> None:
    if n_repeats >= max(_REPEATS_NAMED * n_documents, sketch.FEWEST_MATCHES):
        warnings.warn(
            f"about {n_repeats / n_documents:.0%} of the new documents repeat others among them, "
            "as when files lie beside their compacted copy; each is counted",
            stacklevel=2,
        )


def _check(overlap: sketch.Overlap) -> None:
    found = f"the model has already counted about {max(overlap.share, 0.01):.0%} of these documents"
    mostly_old = overlap.share >= _REFUSED and overlap.n_matches >= sketch.FEWEST_MATCHES
    if mostly_old or overlap.repeats_a_batch:
        raise InputError(
            f"{found}, as after a retry or when files were rewritten or compacted. Give it only "
            "new ones, or pass count_again=True (--count-again) to count them twice"
        )
    if overlap.share >= _NAMED:
        warnings.warn(f"{found}, and counts those again", stacklevel=2)
