"""Reads the parameters and vectorizers of a script that was written for scikit-learn."""

from __future__ import annotations

import copy
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction import text as sklearn_text

from dask_gpulda.errors import InputError
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.checks import whole
from dask_gpulda.estimator.inputs import is_lazy
from dask_gpulda.estimator.parameters import whole_or_auto
from dask_gpulda.text import CountVectorizer

_METHODS = ("batch", "online")

#: These tune variational Bayes, which nothing here runs.
_WITHOUT_MEANING = (
    "learning_decay",
    "learning_offset",
    "batch_size",
    "total_samples",
    "mean_change_tol",
    "max_doc_update_iter",
)

#: A pass of scikit-learn's becomes this many sweeps, within the range in which sweeps pay.
_SWEEPS_A_PASS, _FEWEST_SWEEPS, _MOST_SWEEPS = 50, 200, 1000

#: The `max_iter` of scikit-learn's scripts. As sweeps, so few leave a real corpus unconverged.
_USUAL_PASSES, _REAL_TOKENS = range(3, 21), 100_000


def without_effect(lda: BaseLDA) -> list[str]:
    """The given parameters that a fit ignores. scikit-learn's `perp_tol` is no fraction."""
    ignored = [name for name in _WITHOUT_MEANING if getattr(lda, name) is not None]
    never_evaluated = whole("evaluate_every", lda.evaluate_every, -1) < 1
    if lda.perp_tol is not None and (never_evaluated or ignored or lda.learning_method in _METHODS):
        ignored.append("perp_tol")
    return ignored


def _counts_passes(lda: BaseLDA) -> bool:
    """Whether the parameters are scikit-learn's, so that `max_iter` is a few long passes."""
    if (max_iter := whole_or_auto("max_iter", lda.max_iter, 0)) is None:
        return False
    if lda.learning_method == "gibbs":
        return bool(without_effect(lda)) and max_iter < _USUAL_PASSES.stop
    return lda.learning_method in _METHODS


def translated(lda: BaseLDA, counts: Any = None) -> BaseLDA:
    """`lda` with our parameters for scikit-learn's, which also takes weights such as TF-IDF."""
    if lda.learning_method not in _METHODS and not _counts_passes(lda):
        return lda
    ours = copy.copy(lda).set_params(
        learning_method="cvb0" if _has_fractions(counts) else "gibbs",
        evaluate_every=max(whole("evaluate_every", lda.evaluate_every, -1), 0) * _SWEEPS_A_PASS,
    )
    if n_passes := whole_or_auto("max_iter", lda.max_iter, 0):
        ours.max_iter = min(max(n_passes * _SWEEPS_A_PASS, _FEWEST_SWEEPS), _MOST_SWEEPS)
    return ours


def _has_fractions(counts: Any) -> bool:
    if counts is None or is_lazy(counts) or counts.dtype.kind != "f":
        return False
    values = counts.tocsr().data if sparse.issparse(counts) or hasattr(counts, "nnz") else counts
    return bool(np.any(values != values.round()))


def warn_of_differences(lda: BaseLDA) -> None:
    """One warning that names all the given parameters that do not mean what they did."""
    ignored, remarks = without_effect(lda), []
    if ignored:
        remarks.append(f"these parameters have no effect here: {', '.join(ignored)}")
    if ignored == ["perp_tol"] and lda.learning_method not in _METHODS:
        remarks.append("perp_tol needs evaluate_every of at least 1")
    if _counts_passes(lda) and (ignored or lda.learning_method != type(lda)().learning_method):
        remarks.append(
            f"learning_method={lda.learning_method!r} with max_iter={lda.max_iter} is read as "
            f"scikit-learn's, and becomes {translated(lda).max_iter} sweeps of collapsed inference"
        )
    if remarks:
        warnings.warn("; ".join(remarks), stacklevel=5)


def warn_of_few_sweeps(lda: BaseLDA) -> None:
    """After a fit: a script that gives only `max_iter` cannot be told from one of our own."""
    few = lda.learning_method == "gibbs" and lda.max_iter == lda.n_iter_ in _USUAL_PASSES
    if few and lda.n_tokens_ >= _REAL_TOKENS:
        warnings.warn(
            f"max_iter={lda.max_iter} is too few sweeps for good topics, which take about 200; "
            "dask_gpulda.LatentDirichletAllocation counts max_iter as scikit-learn does",
            ConvergenceWarning,
            stacklevel=5,
        )


def own_vectorizer(vectorizer: Any) -> CountVectorizer:
    """An unfitted copy of our `CountVectorizer`, or one like scikit-learn's."""
    if type(vectorizer) is sklearn_text.CountVectorizer:
        vectorizer = CountVectorizer(**vectorizer.get_params())
    if not isinstance(vectorizer, CountVectorizer):
        raise InputError(f"vectorizer must be a CountVectorizer, not {type(vectorizer).__name__}")
    return clone(vectorizer)
