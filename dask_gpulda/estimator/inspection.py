"""The methods of `LDA` that judge, show and export a fitted model."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from dask_gpulda.base.devices import Sparse
from dask_gpulda.base.storage import Options, Url, write_file
from dask_gpulda.errors import InputError
from dask_gpulda.model import export, quality
from dask_gpulda.report import Document, render_page, render_summary
from dask_gpulda.report.excerpts import excerpts

_TYPICAL_DOCUMENTS = 3


class TopicInspection:
    """Quality measures, the report and exports. It must come before `BaseEstimator` as a base."""

    # What the estimator provides.
    accumulator: str
    word_topic_: Sparse
    doc_topic_prior_: Any
    topic_word_prior_: float
    history_: list[dict[str, Any]]
    n_iter_: int
    components_: Any
    set_output: Callable[..., Any]
    _as_counts: Callable[..., Any]
    _word_names: Callable[..., np.ndarray]
    _top_columns: Callable[..., np.ndarray]

    def coherence(self, X: Any, measure: str = "c_npmi", n_words: int = 10) -> np.ndarray:
        """How much each topic's top words keep company in the documents of `X`; higher is better.

        Parameters
        ----------
        X : text or counts, as for `transform`
        measure : {"c_npmi", "u_mass"}
            gensim's measures of those names, with the whole document as the window.
        n_words : int
            The top words of a topic whose pairs are scored.

        Returns
        -------
        ndarray of shape (n_components,)
        """
        if measure not in quality.MEASURES:
            raise InputError(f"measure must be 'c_npmi' or 'u_mass', not {measure!r}")
        columns = self._checked_top_columns(n_words)
        return quality.coherence(self._as_counts(X), columns, measure, self.accumulator)

    def topic_diversity(self, n_words: int = 25) -> float:
        """The part of all topics' top `n_words` that is distinct: 1 if no two topics share one."""
        return quality.diversity(self._checked_top_columns(n_words))

    def topic_shares(self) -> np.ndarray:
        """Each topic's share of the tokens that the model was fitted on. They sum to 1."""
        check_is_fitted(self)
        return quality.shares(self.word_topic_)

    def report(
        self, path: Url | None = None, X: Any = None, *, storage_options: Options = None
    ) -> str:
        """One HTML page for exploring the topics, which works offline.

        Parameters
        ----------
        path : path or fsspec URL, optional
            Where to write the page. A file that is there is replaced whole or not at all.
        X : text or counts, optional
            A corpus, for each topic's coherence and typical documents. The page then quotes it.
        storage_options : dict, optional
            Passed to fsspec.

        Returns
        -------
        str
            The page.
        """
        check_is_fitted(self)
        coherence = documents = None
        if X is not None:
            X = list(X) if isinstance(X, Iterator) else X  # it is read again for the excerpts
            counts, columns = self._as_counts(X), self._checked_top_columns(10)
            if columns.shape[1] > 1:
                coherence = quality.coherence(counts, columns, accumulator=self.accumulator)
            documents = self._typical_documents(X, counts)
        page = render_page(
            self.word_topic_,
            self._word_names(),
            n_sweeps=self.n_iter_,
            diversity=self.topic_diversity(),
            history=self.history_,
            coherence=coherence,
            documents=documents,
        )
        if path is not None:
            write_file(path, page.encode(), storage_options)
        return page

    def topics_frame(self, n_words: int = 10) -> pd.DataFrame:
        """A row for each top word of each topic: topic, rank, word, probability and count."""
        columns = self._checked_top_columns(n_words)
        words = self._word_names()
        return export.topics_frame(self.word_topic_, words, columns, self.topic_word_prior_)

    def to_parquet(self, path: Url, n_words: int = 10, *, storage_options: Options = None) -> None:
        """Write `topics_frame(n_words)` as one Parquet file, at a path or an fsspec URL."""
        write_file(path, self.topics_frame(n_words).to_parquet(index=False), storage_options)

    def to_mallet_keys(
        self, path: Url | None = None, n_words: int = 20, *, storage_options: Options = None
    ) -> str:
        """The text of MALLET's topic-keys file, which is also written to `path` if one is given."""
        columns = self._checked_top_columns(n_words)
        text = export.mallet_keys(self._word_names()[columns], self._prior_per_topic())
        if path is not None:
            write_file(path, text.encode(), storage_options)
        return text

    def to_pyldavis(self, X: Any) -> dict[str, Any]:
        """The arguments for ``pyLDAvis.prepare(**arguments)``, with the model's topic numbers.

        pyLDAvis uses documents only to size the topics. So a Dask corpus is summed on the cluster
        and comes back as one long document, which draws the same picture.
        """
        check_is_fitted(self)
        n_topics = self.word_topic_.shape[1]
        documents = quality.document_shares(self._as_counts(X), self._as_shares, n_topics)
        word_counts = quality.totals(self.word_topic_, axis=1)
        return export.pyldavis_inputs(self.components_, self._word_names(), word_counts, *documents)

    def to_gensim(self) -> Any:
        """A ``gensim.models.LdaModel`` with the same topics, priors and words. Needs gensim."""
        check_is_fitted(self)
        priors = self._prior_per_topic(), self.topic_word_prior_
        return export.gensim_model(self.components_, self._word_names(), *priors)

    def _html_repr(self) -> str:
        """What scikit-learn's `_repr_html_` and `_repr_mimebundle_` show in a notebook."""
        if not hasattr(self, "word_topic_"):
            return estimator_html_repr(self)
        # scikit-learn's diagram reads every fitted attribute, which would build `components_`.
        top_words = self._word_names()[self._checked_top_columns(8)]
        return render_summary(repr(self), self.word_topic_, top_words, self.n_iter_)

    def _typical_documents(self, X: Any, counts: Any) -> list[list[Document]]:
        n_topics = self.word_topic_.shape[1]
        best = quality.typical_documents(counts, self._as_shares, n_topics, _TYPICAL_DOCUMENTS)
        usable = best.scores > 0
        texts = excerpts(X, counts, best.rows[usable], self._word_names())
        return [
            [
                Document(int(row), round(float(share), 4), texts[row])
                for row, share in zip(rows[kept], shares[kept], strict=True)
            ]
            for rows, shares, kept in zip(best.rows.T, best.shares.T, usable.T, strict=True)
        ]

    def _checked_top_columns(self, n_words: int) -> np.ndarray:
        check_is_fitted(self)
        if not isinstance(n_words, Integral) or n_words < 1:
            raise InputError(f"n_words must be a positive integer, not {n_words!r}")
        return self._top_columns(min(int(n_words), self.word_topic_.shape[0]))

    def _as_shares(self, counts: Any) -> Any:
        """`transform` as an array, whatever `set_output` or scikit-learn's settings ask for."""
        return copy.copy(self).set_output(transform="default").transform(counts)

    def _prior_per_topic(self) -> np.ndarray:
        return np.broadcast_to(self.doc_topic_prior_, self.word_topic_.shape[1])
