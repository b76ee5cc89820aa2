"""All that a variant of LDA hands to a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.prior_values import Priors


def _unchanged(model: TopicModel, priors: Priors) -> TopicModel:
    return model


@dataclass(frozen=True)
class Variant:
    """With no arguments, plain LDA."""

    prior: DocumentPrior = DocumentPrior()
    #: Matrices with a row for each document, by the name under which the samplers get them.
    columns: Mapping[str, Any] = field(default_factory=dict)
    #: The number of topics, if the data decides it.
    n_topics: int | None = None
    #: The topics that each of these names stands for in `seed_words`.
    named_topics: Mapping[str, range] = field(default_factory=dict)
    #: Adds what the variant keeps to the fitted model, given the priors that were learned.
    finished: Callable[[TopicModel, Priors], TopicModel] = _unchanged


PLAIN = Variant()
