"""What a document's prior over the topics is made of. This is all that a variant of LDA changes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from dask_gpulda.sampling.hooks import Hook
from dask_gpulda.sampling.prior_values import GivenPriors, Priors
from dask_gpulda.sampling.priors import Cooling, JointLikelihood, Learning


@dataclass(frozen=True, eq=False)
class DocumentPrior:
    """One vector for all documents. A subclass makes it depend on each one's `Chunk.columns`.

    It is sent with every task, so it holds nothing that grows with the documents.
    """

    #: The file in each twin whose `Sampler` asks for this prior; None for the method's own.
    module: ClassVar[str | None] = None

    def starting(self, priors: Priors) -> Priors:
        """The priors of the first sweep, given those of plain LDA."""
        return priors

    def hooks(self, given: GivenPriors) -> list[Hook]:
        """What learns the priors that are not `given`."""
        cooling: list[Hook] = [Cooling()] if given.doc_topic is None else []
        learning = Learning(given.doc_topic is None, given.topic_word is None)
        return [*cooling, learning] if given.any_learned else []

    def likelihood(self) -> JointLikelihood:
        """What evaluates a chain."""
        return JointLikelihood()

    def document_bytes(self, n_topics: int) -> int:
        """What its sampler keeps on the device for each document, beside plain LDA's."""
        return 0

    def fingerprint(self) -> list[Any]:
        """JSON values that tell its checkpoints from those of another prior."""
        return []
