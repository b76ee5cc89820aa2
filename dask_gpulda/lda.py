"""The estimator: its methods and their documentation, and no algorithm.

It inherits `save` and `load`, and its imports and exports, from two classes in `estimator/`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dask_gpulda import estimator
from dask_gpulda.base.storage import Options, Url, write_file
from dask_gpulda.estimator import seeds
from dask_gpulda.estimator.checks import whole
from dask_gpulda.estimator.exchange import Exchangeable
from dask_gpulda.estimator.inputs import as_model
from dask_gpulda.estimator.saving import Saveable

if TYPE_CHECKING:
    import pandas as pd

    from dask_gpulda.model.drift import Drift

Words = Iterable[str] | None


# scikit-learn's wrapper of `transform` would compute a lazy result.
class LDA(Saveable, Exchangeable, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Latent Dirichlet allocation, on GPUs or CPUs, in this process or on the current Dask client.

    A corpus `X` is text, token lists, a documents by words matrix, gensim's bag of words or a
    `Corpus`, eager or Dask. A `path` may be an fsspec URL. ``docs/topics.md`` has the details.

    Parameters
    ----------
    n_components : int
        The number of topics, from 1 to 32,768.
    doc_topic_prior : float or array of shape (n_components,), optional
    topic_word_prior : float, optional
        A given prior stays fixed; one left at None is learned.
    learning_method : {"gibbs", "gibbs-strict", "cvb", "cvb0"}
        Only "cvb0" takes fractional counts. With scikit-learn's "batch" or "online", one of these
        is chosen, and `max_iter` counts passes of 50 sweeps.
    max_iter : "auto" or int
        Sweeps over all tokens; "auto" is 200 to 500 from a consensus, and 500 for one chain.
    average : "auto" or bool
        Whether the topics are the mean of late samples; "auto" is yes for Gibbs sampling with
        learned priors.
    n_init : "auto" or int
        Short chains to run, from whose consensus the model is fitted. "auto" chooses by the
        corpus's size, the topics and the device, and is 1 if `max_iter` is given.
    evaluate_every : int
        Record the log-likelihood and the speed in `history_` every so many sweeps; 0 is never.
    perp_tol : float, optional
        Stop when perplexity falls by less than this fraction between two evaluations.
    device : {"auto", "cuda", "cpu"}
        "auto" is "cuda" if every worker has a GPU.
    n_jobs : int, optional
        CPU threads; None is the worker's threads, or all cores without a cluster.
    schedule : {"auto", "diagonal", "allreduce"} or str
        How shards share the word-topic counts: in one ring, as copies that are summed, or as
        rings that are summed, such as "4x2" for four rings of two. "auto" chooses by the sizes.
    transport : {"auto", "nccl", "peer", "dask"}
        How counts pass between workers; "auto" is the fastest way that works and keeps the
        cluster's encryption. All give the same model.
    n_shards : int, optional
        Document shards; None is one for each worker, and fewer where that is faster.
    n_processors : int, optional
        The processors inside a shard, for the methods other than "gibbs".
    accumulator : str
        The method of the sparse products that reduce counts; see `dask_gpulda.spgemm`.
    checkpoint_dir : path or fsspec URL, optional
        Where checkpoints go. The same call resumes from them.
    checkpoint_every : str or int
        A duration or a number of sweeps. Without `checkpoint_dir`, state is copied between workers.
    storage_options : dict, optional
        Passed to fsspec for `checkpoint_dir`, and never saved.
    memory_limit : str or int, optional
        Device memory that a worker may use, such as "8GB". Past it, tokens are streamed.
    vectorizer : CountVectorizer, optional
        Turns text into counts; None is `default_vectorizer()`. A copy of it is fitted.
    seed_words : dict, optional
        Words to pull topics towards, by a topic's number or by the name that it is to have, as
        in ``{"Oil": ["crude", "opec"]}``.
    random_state : int or RandomState, optional
    verbose : int
        Whether to show progress, speed and time left on standard error.
    learning_decay, learning_offset, batch_size, total_samples, mean_change_tol, max_doc_update_iter
        scikit-learn's. They have no effect, and draw one warning.

    Attributes
    ----------
    model_ : TopicModel
        The fitted model as a plain value.
    components_ : ndarray of shape (n_components, n_features_in_)
        A dense copy of the topics: counts, averaged if the fit averages, plus the prior.
    word_topic_ : sparse matrix of shape (n_features_in_, n_components)
        The counts of the last sweep.
    topic_names_ : list of str
        Made from distinctive words, until `set_topic_names` is called.
    boilerplate_words_ : list of str
        Words that lead many topics, and so are candidates for the vectorizer's `extra_stop_words`.
    stability_ : ndarray or None
        For each topic, the share of the chains that found it; None if `n_init_` is 1.
    origins_ : list of list of int
        Only after `editing`: for each topic, the topics of the model before that are in it.
    vocabulary_, vectorizer_
        None if the model was fitted on bare counts.
    doc_topic_prior_, topic_word_prior_, n_iter_, n_tokens_, n_features_in_, history_, transport_
    device_, n_init_, n_shards_, schedule_, seed_
        What the fit chose. With the data and the parameters, these fix the model bit for bit.
    balance_ : float
        The share of their time that shards and processors had tokens to sample.

    Examples
    --------
    >>> space = "rocket orbit rocket launch rocket orbit"
    >>> food = "bread flour bread oven bread flour"
    >>> texts = [space, food] * 20
    >>> lda = LDA(n_components=2, max_iter=50, random_state=0).fit(texts)
    >>> sorted(lda.topic_names_)
    ['bread, flour, oven', 'rocket, orbit, launch']
    >>> lda.shares_by(texts, ["space", "food"] * 20)["documents"].to_dict()
    {'food': 20, 'space': 20}
    """

    def fit(
        self, X: Any, y: None = None, *, vocabulary: Words = None, start_from: LDA | None = None
    ) -> Self:
        """Learn the topics.

        `vocabulary` is the word of each column of counts: a sequence, or a mapping either way.
        With `start_from`, each topic of that model keeps its number and its given name.
        """
        estimator.fitting.fit(self, X, vocabulary, start_from)
        return self

    def partial_fit(
        self,
        X: Any,
        y: None = None,
        *,
        decay: float = 1.0,
        grow_vocabulary: bool = False,
        count_again: bool = False,
        vocabulary: Words = None,
    ) -> Self:
        """Add documents to the model, for `max_iter` sweeps. Topics keep their numbers and priors.

        The model's counts are first multiplied by `decay`, so that old documents fade. New words
        are left out unless `grow_vocabulary` is set. The first call is `fit`. Documents that the
        model has mostly counted already are refused, unless `count_again` is set.
        """
        decay = estimator.updating.check_decay(decay)
        if not self.__sklearn_is_fitted__():
            return self.fit(X, vocabulary=vocabulary)
        estimator.updating.update(self, X, vocabulary, decay, grow_vocabulary, count_again)
        return self

    def transform(
        self,
        X: Any,
        top: int | None = None,
        *,
        names: bool = False,
        normalize: bool = True,
        details: bool = False,
    ) -> Any:
        """Each document's topic shares, which sum to 1. Lazy if `X` is.

        The result is a float32 array, or for a Series a frame with its index and the columns
        ``topic_0``, ... With `top` it keeps that many shares a document, in a CSR matrix or the
        columns ``top_topic_1``, ``top_share_1``, ..., which are null if no word is known. `names`
        gives a frame with the topics' names, and ``normalize=False`` expected counts plus alpha.
        `details` gives a frame that also has each document's `tokens`, the `known_share` of them,
        and whether it is an `outlier`: unlike the documents that the model was fitted on.
        """
        return estimator.scoring.transform(self, X, top, names, normalize, details)

    def fit_transform(self, X: Any, y: Any = None, *, normalize: bool = True, **fit: Any) -> Any:
        """`fit`, then `transform`."""
        X = list(X) if isinstance(X, Iterator) else X
        return self.fit(X, y, **fit).transform(X, normalize=normalize)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """``topic_0``, ``topic_1``, ..."""
        return np.array(self.model_.column_names(), dtype=object)

    def score(self, X: Any, y: None = None) -> float:
        """The log-likelihood of a token in one half of a document, given the other half."""
        return estimator.queries.score(self, X)

    def perplexity(self, X: Any, sub_sampling: bool = False) -> float:
        """``exp(-score(X))``; lower is better. `sub_sampling` is scikit-learn's, and unused."""
        return math.exp(-estimator.queries.score(self, X))

    def top_words(self, n_words: int = 10, *, ranking: str = "probability") -> list[list[str]]:
        """Each topic's commonest words, in order; none for an empty topic.

        ``ranking="distinctive"`` prefers those that other topics have little of.
        """
        return self.model_.top_words(whole("n_words", n_words), ranking)

    def set_topic_names(self, names: Mapping[Any, str | None] | Sequence[str | None]) -> Self:
        """Name topics, as in ``{3: "Oil"}``. None takes a name back. Names are saved."""
        model = self.model_.renamed(names)
        self.seed_words = seeds.renamed(self.seed_words, self.model_, model)
        self._model = model
        return self

    def topic_shares(self) -> np.ndarray:
        """Each topic's share of the tokens that the model was fitted on. They sum to 1."""
        return self.model_.shares

    def topic_diversity(self, n_words: int = 25) -> float:
        """The part of all topics' top `n_words` that is distinct: 1 if no two topics share one."""
        return self.model_.diversity(whole("n_words", n_words))

    def coherence(
        self, X: Any, measure: str = "c_npmi", n_words: int = 10, *, window: int | None = None
    ) -> np.ndarray:
        """How much each topic's top words keep company in `X`; NaN if it has fewer than two.

        `measure` is gensim's "c_npmi", "u_mass" or "c_v". Words meet in a whole document, or in a
        sliding `window` of tokens, which for "c_v" is 110 unless given.
        """
        return estimator.queries.coherence(self, X, measure, n_words, window)

    def typical_documents(self, X: Any, n: int = 5, *, quote: bool = False) -> pd.DataFrame:
        """Each topic's `n` best distinct documents: topic, rank, document, share, name, row.

        `document` is the index label, or else the row. `quote` adds the documents' `text`.
        """
        return estimator.queries.typical_documents(self, X, n, quote)

    def similar_documents(
        self, text: Any, X: Any, n: int = 5, *, quote: bool = False
    ) -> pd.DataFrame:
        """The `n` documents whose shares are most like those of `text`, as `typical_documents`."""
        return estimator.queries.similar_documents(self, text, X, n, quote)

    def shares_by(
        self,
        X: Any,
        groups: Any,
        *,
        period: str | None = None,
        date_format: str | None = None,
        names: bool = False,
    ) -> pd.DataFrame:
        """A row a group: its `documents`, those `without_topic`, and the former's mean shares.

        `groups` is a column, a frame, or names of a corpus's kept columns. Dates are grouped by
        `period`: "day", "week", "month" (the default), "quarter", "year" or "decade". With
        `period` or `date_format`, the first column is read as dates even if it is text or numbers.
        """
        return estimator.queries.shares_by(self, X, groups, period, date_format, names)

    def drift(self, X: Any) -> Drift:
        """How far `X` is from the model: `alarms`, unknown words, perplexity and topics' shares."""
        return estimator.queries.drift_of(self, X)

    def match(self, other: LDA) -> pd.DataFrame:
        """Pair topics with those of any other model: topic, other_topic, similarity and names."""
        from dask_gpulda.model.matching import match

        return match(self.model_, as_model("other", other))

    def report(
        self,
        path: Url | None = None,
        X: Any = None,
        *,
        groups: Any = None,
        dates: Any = None,
        date_format: str | None = None,
        cluster: Any = None,
        spelling: str = "python",
        storage_options: Options = None,
    ) -> str:
        """One HTML page for exploring the topics, which works offline, also written to `path`.

        With `X` it has coherence and quotes typical documents, and with `groups` or `dates`, which
        are as for `shares_by`, the shares by those, with intervals that allow for any `cluster`
        of documents, such as a speaker's. Its advice is in "python" or for the "command".
        """
        page = estimator.reports.report(self, X, groups, dates, date_format, spelling, cluster)
        if path is not None:
            write_file(path, page.encode(), storage_options)
        return page

    def _html_repr(self) -> str:
        """What scikit-learn's `_repr_html_` and `_repr_mimebundle_` show in a notebook."""
        return estimator.reports.summary(self)


class LatentDirichletAllocation(LDA):
    """`LDA` with scikit-learn's defaults and attributes, for a script that was written for it.

    Examples
    --------
    >>> lda = LatentDirichletAllocation(n_components=2, max_iter=5).fit([[4, 0], [0, 4]] * 9)
    >>> lda.n_iter_, lda.exp_dirichlet_component_.shape
    (250, (2, 2))
    """

    __init__ = functools.partialmethod(LDA.__init__, learning_method="batch", max_iter=10)
    # Scripts for scikit-learn pass over their batches several times.
    partial_fit = functools.partialmethod(LDA.partial_fit, count_again=True)
    _counts_give_arrays = True

    def fit(
        self, X: Any, y: None = None, *, vocabulary: Words = None, start_from: LDA | None = None
    ) -> Self:
        """As `LDA.fit`. `bound_` is then the perplexity of `X`."""
        X = list(X) if isinstance(X, Iterator) else X
        estimator.fitting.fit(self, X, vocabulary, start_from)
        self.bound_ = estimator.queries.likelihood(self, X).perplexity
        self.n_batch_iter_, self.random_state_ = self.n_iter_, np.random.default_rng(self.seed_)
        return self

    @property
    def exp_dirichlet_component_(self) -> np.ndarray:
        """Each topic's probability of each word."""
        return self.components_ / self.components_.sum(axis=1, keepdims=True)
