"""The values of a chain's priors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

#: Kernels compute in float32, which holds every product of priors within this range.
_KERNEL_RANGE = (1e-12, 1e12)


class Priors(NamedTuple):
    """Alpha, one a topic, and beta."""

    doc_topic: np.ndarray
    topic_word: float
    #: What else a `DocumentPrior` learns.
    coefficients: np.ndarray | None = None

    def for_kernels(self) -> tuple[np.ndarray, np.float32]:
        alpha = np.clip(self.doc_topic, *_KERNEL_RANGE).astype(np.float32)
        return alpha, np.float32(np.clip(self.topic_word, *_KERNEL_RANGE))


class GivenPriors(NamedTuple):
    """The priors that the user has fixed. One that is None is learned."""

    doc_topic: np.ndarray | None = None
    topic_word: float | None = None

    @property
    def any_learned(self) -> bool:
        return self.doc_topic is None or self.topic_word is None

    def over(self, priors: Priors) -> Priors:
        """`priors`, with the given values in place of their own."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return priors._replace(**given)
