"""The prior that a fitted `CovariateLDA` gives to new documents, and how its model keeps it."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.base import alignment
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.covariates import CovariatePrior
from dask_gpulda.sampling.prior_rows import LARGEST_EXPONENT
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.variants.design_rows import ScaledDesign

#: It has the `design`, its `centres` and `units`, and the `coefficients` of the scaled columns.
ANNEX = "covariates"


def with_coefficients(
    scaled: ScaledDesign, prior: CovariatePrior, model: TopicModel, priors: Priors
) -> TopicModel:
    annex = {**scaled.to_annex(), "coefficients": prior.coefficients(priors)}
    return dataclasses.replace(model, annexes={**model.annexes, ANNEX: annex})


class FittedPrior(NamedTuple):
    scaled: ScaledDesign
    coefficients: np.ndarray
    #: The prior of a document with a missing value.
    common: np.ndarray

    @classmethod
    def of(cls, model: TopicModel) -> FittedPrior:
        """It has the dropped topics too, last."""
        annex, common = model.annexes[ANNEX], model.with_dropped.doc_topic_prior
        return cls(ScaledDesign.from_annex(annex), annex["coefficients"], common)

    def alpha(self, frame: pd.DataFrame, new_as_missing: bool = True) -> np.ndarray:
        """Documents by topics, in float32."""
        rows = self.scaled.rows(frame, new_as_missing)
        alpha = np.exp(np.clip(rows @ self.coefficients, -LARGEST_EXPONENT, LARGEST_EXPONENT))
        alpha[np.diff(rows.indptr) == 0] = self.common
        return alpha

    def shares(self, frame: Any, columns: list[str]) -> pd.DataFrame:
        frame = alignment.in_pandas(frame)
        alpha = self.alpha(frame, new_as_missing=False)[:, : len(columns)]
        index = frame.index.rename(None) if frame.index.name == alignment.POSITION else frame.index
        return pd.DataFrame(alpha / alpha.sum(axis=1, keepdims=True), index, columns)
