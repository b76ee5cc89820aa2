"""`CovariateLDA`: its methods and their documentation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from dask_gpulda import estimator
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns
from dask_gpulda.estimator.checks import MOST_TOPICS, positive, whole
from dask_gpulda.estimator.inputs import is_lazy
from dask_gpulda.lda import LDA, Words
from dask_gpulda.sampling.row_learning import ROWS
from dask_gpulda.variants import design_rows
from dask_gpulda.variants.base import VariantLDA, with_shared_parameters
from dask_gpulda.variants.fitted_prior import ANNEX, FittedPrior, with_coefficients


class CovariateLDA(VariantLDA, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Topics whose prevalence follows from each document's covariates.

    A document's prior on a topic is the exponential of its row of the formula's design times the
    topic's coefficients. One with a missing value or a new category has `doc_topic_prior_`.

    Parameters
    ----------
    n_components : int
        The number of topics.
    formula : str
        The right-hand side of a formula, such as ``"party + bs(day, df=8)"``; see
        ``docs/formulas.md``.
    coef_scale : float
        The deviation of the Gaussian prior on the effect of a category, or of two standard
        deviations of a number. A smaller one shrinks the coefficients more.
    **shared
        `LDA`'s parameters for Gibbs sampling.

    Attributes
    ----------
    coef_ : DataFrame
        A row for each of the design's columns, and a column for each topic: what one unit adds to
        the logarithm of the topic's prior. The other attributes are `LDA`'s.

    Examples
    --------
    >>> texts = ["rocket orbit launch", "bread flour oven"] * 20
    >>> desks = pd.DataFrame({"desk": ["science", "food"] * 20})
    >>> seeds = {"Space": ["rocket"], "Baking": ["bread"]}
    >>> varied = CovariateLDA(2, "desk", seed_words=seeds, max_iter=50, random_state=0)
    >>> varied.fit(texts, covariates=desks).prior(desks[:2], names=True).idxmax(axis=1).tolist()
    ['Space', 'Baking']
    """

    _annex = ANNEX

    @with_shared_parameters()
    def __init__(
        self,
        n_components: int = 10,
        formula: str | None = None,
        *,
        coef_scale: float = 1.0,
        **shared: Any,
    ) -> None:
        self.n_components = n_components
        self.formula = formula
        self.coef_scale = coef_scale
        self._set_shared(shared)

    def fit(
        self,
        X: Any,
        y: None = None,
        *,
        covariates: Any = None,
        vocabulary: Words = None,
        start_from: LDA | None = None,
    ) -> Self:
        """Learn the topics and the coefficients.

        `covariates` is a frame with a row for each document; None is a corpus's kept columns.
        """
        self._check_method()
        if not isinstance(self.formula, str):
            raise InputError(f"formula must be text such as 'party + year', not {self.formula!r}")
        n_topics = whole("n_components", self.n_components, 1, MOST_TOPICS)
        deviation = positive("coef_scale", self.coef_scale)
        frame = columns.covariates(self.formula, covariates, X, "covariates")
        X, frame = columns.in_step(X, frame, "covariates")
        scaled, prior = design_rows.learned(self.formula, frame, n_topics, deviation)
        rows = columns.matrix_of(frame, scaled.rows, len(scaled.units))
        finished = partial(with_coefficients, scaled, prior)
        variant = estimator.fitting.Variant(prior, {ROWS: rows}, finished=finished)
        estimator.fitting.fit(self, X, vocabulary, start_from, variant)
        return self

    @property
    def partial_fit(self) -> NoReturn:  # type: ignore[override]
        """There is none, as `hasattr` tells scikit-learn."""
        raise AttributeError(
            "CovariateLDA has no partial_fit, since its coefficients are a regression on all "
            "documents; fit again, with start_from= to keep the topics' numbers"
        )

    def transform(
        self,
        X: Any,
        top: int | None = None,
        *,
        covariates: Any = None,
        names: bool = False,
        normalize: bool = True,
        details: bool = False,
    ) -> Any:
        """As `LDA.transform`, under each document's own prior if there are covariates.

        Those are `covariates`, or else a corpus's kept columns if they have all of the formula's.
        """
        own = self._own_priors(X, covariates)
        return estimator.scoring.transform(self, X, top, names, normalize, details, **own)

    def fit_transform(
        self, X: Any, y: None = None, *, covariates: Any = None, normalize: bool = True, **fit: Any
    ) -> Any:
        """`fit`, then `transform`, both with the covariates."""
        X = list(X) if isinstance(X, Iterator) else X
        self.fit(X, covariates=covariates, **fit)
        return self.transform(X, covariates=covariates, normalize=normalize)

    def score(self, X: Any, y: None = None, *, covariates: Any = None) -> float:
        """As `LDA.score`, with the covariates that `transform` would use."""
        return estimator.queries.score(self, X, **self._own_priors(X, covariates))

    def perplexity(self, X: Any, sub_sampling: bool = False, *, covariates: Any = None) -> float:
        """``exp(-score(X, covariates=covariates))``; lower is better."""
        return math.exp(-self.score(X, covariates=covariates))

    def prior(self, frame: Any, *, names: bool = False) -> Any:
        """The topics' expected shares for each row of covariates, as a frame. Lazy if `frame` is.

        `frame` may be a dict of columns or of single values. A new category is an error here.
        """
        if isinstance(frame, Mapping) and not any(map(np.ndim, frame.values())):
            frame = {column: [value] for column, value in frame.items()}
        prior, topics = FittedPrior.of(self.model_), self.model_.column_names(named=names)
        frame = columns.covariates(prior.scaled.design.formula, frame, None, "frame")
        if not is_lazy(frame):
            return prior.shares(frame, topics)
        meta = pd.DataFrame(columns=topics, dtype=np.float32)
        shares = partial(prior.shares, columns=topics)
        return frame.map_partitions(shares, meta=meta, enforce_metadata=False)

    @property
    def coef_(self) -> pd.DataFrame:
        scaled, coefficients, _ = FittedPrior.of(self.model_)
        terms, topics = pd.Index(scaled.design.names, name="term"), self.model_.column_names()
        return pd.DataFrame(scaled.raw(coefficients[:, : len(topics)]), terms, topics)

    def _own_priors(self, X: Any, covariates: Any) -> dict[str, Any]:
        """The arguments of `scoring.bind` that give each document its prior, if any can."""
        prior, kept = FittedPrior.of(self.model_), set(columns.kept_names(X))
        design = prior.scaled.design
        if covariates is None and not (kept and kept.issuperset(design.columns)):
            return {}
        frame = columns.covariates(design.formula, covariates, X, "covariates")
        return {"frames": {"covariates": frame}, "own_alpha": prior.alpha}
