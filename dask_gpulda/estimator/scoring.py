"""Applies a fitted model to documents: at once if they are eager, partition by partition if not."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn import get_config

from dask_gpulda import estimator
from dask_gpulda.base import alignment
from dask_gpulda.base.cells import wrong_width
from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.base.devices import gpu_problem, on_gpu, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import checks, grouping, inputs
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.outputs import DETAILS, ShareForm
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.identity import identity
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.outliers import Familiarity
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import is_text
from dask_gpulda.text.unknown import Unknown

if TYPE_CHECKING:
    from distributed import Client

#: Hashing a model takes far longer than scoring one text.
_identities: WeakKeyDictionary[TopicModel, str] = WeakKeyDictionary()


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """All that a task needs to apply a model to a partition of one corpus."""

    inference: Inference
    is_text: bool = False
    #: For counts in another vocabulary: its words, and the model's column of each or -1.
    words: list[str] | None = None
    columns: np.ndarray | None = None

    def counts(self, documents: Any) -> Any:
        """A partition as counts in the model's columns."""
        model = self.inference.model
        if self.is_text:
            return inputs.vectorizer_of(model).count_partition(documents, self.inference.device)
        if inputs.is_table(documents):
            documents = inputs.frame_values(documents)
        if self.columns is None:
            return documents
        return inputs.moved(documents, self.columns, model.n_words)

    def counts_and_unknown(self, documents: Any) -> tuple[Any, Unknown]:
        """`counts`, and the tokens that have no column in the model."""
        if self.is_text:
            vectorizer = inputs.vectorizer_of(self.inference.model)
            return vectorizer.count_with_unknown(documents, self.inference.device)
        counts = self.counts(documents)
        by_document, terms, tokens = np.zeros(counts.shape[0]), [], np.empty(0)
        if self.words is not None and self.columns is not None:
            given, is_unknown = sparse.csr_matrix(to_host(documents)), self.columns < 0
            by_document = given @ is_unknown.astype(np.float64)
            totals = np.ones(given.shape[0]) @ given
            (used,) = np.nonzero(is_unknown & (totals > 0))
            terms, tokens = [self.words[column] for column in used], totals[used]
        by_term = pa.table({"term": pa.array(terms, pa.large_string()), "tokens": tokens})
        return counts, Unknown(by_document, by_term)


class OwnPriors(NamedTuple):
    """What gives each document of a corpus a prior of its own."""

    #: Eager or lazy, with a row for each document.
    covariates: Any
    #: From some of its rows, in pandas, to documents by topics, in float32.
    alpha: Callable[[Any], np.ndarray]


class Bound(NamedTuple):
    """A corpus, and the model that is to be applied to it."""

    client: Client | None
    documents: Any
    scorer: Scorer

    def at_once(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """`task` of eager documents: here, unless only the workers have the device."""
        if self.client is None or self.scorer.inference.device == "cpu" or not gpu_problem():
            return task(self.documents, *arguments)
        return estimator.partitions.on_worker(
            self.client, partial(task, self.documents, *arguments)
        )


def bind(lda: BaseLDA, X: Any, any_words: bool = False) -> Bound:
    """Check `X` against the model. With `any_words`, it need not know any of a corpus's words."""
    model, client = lda.model_, current_client()
    device = resolve_device(lda.device, client)
    documents, words = inputs.unwrap(
        X, device, checks.memory_limit(lda.memory_limit), n_words=model.n_words
    )
    if inputs.is_lazy(documents):
        model = model.for_scoring()
    text = is_text(documents)
    inference = Inference(model, device, checks.n_threads(lda.n_jobs), trusted=text)
    if text:
        inputs.vectorizer_of(model)
        return Bound(client, documents, Scorer(inference, is_text=True))
    if inputs.is_table(documents) and documents.ndim == 2:
        frame = inputs.aligned_frame(documents, model.words, model.n_words)
        return Bound(client, frame, Scorer(inference))
    counts = inputs.as_matrix(documents)
    if words is not None and model.vocabulary is not None and words != model.words:
        inputs.check_width(words, counts.shape[1])
        columns = inputs.columns_of(words, model.vocabulary)
        if not any_words:
            inputs.require_known(columns)
        return Bound(client, counts, Scorer(inference, words=words, columns=columns))
    if counts.shape[1] != model.n_words:
        raise wrong_width(counts.shape[1], model.n_words)
    return Bound(client, counts, Scorer(inference))


def transform(
    lda: BaseLDA,
    X: Any,
    top: int | None,
    names: bool,
    normalize: bool,
    details: bool = False,
    own: OwnPriors | None = None,
) -> Any:
    """Topic shares, in the kind of container that `X` is or that `set_output` asks for."""
    model, bound = lda.model_, bind(lda, X, any_words=details)
    documents = bound.documents
    if top is not None:
        top = min(checks.whole("top", top), model.n_topics)
        if not normalize:
            raise InputError("top keeps the largest shares, so it needs normalize=True")
    configured = getattr(lda, "_sklearn_output_config", {}).get("transform")
    library = configured or get_config()["transform_output"]
    if model not in _identities:
        _identities[model] = identity(model)
    # scikit-learn answers a frame of counts with an array.
    eager_counts = not (inputs.is_lazy(documents) or bound.scorer.is_text)
    as_array = eager_counts and getattr(lda, "_counts_give_arrays", False)
    keeps_index = inputs.is_table(documents) and not as_array
    form = ShareForm(
        identity=_identities[model],
        prior_shares=bound.scorer.inference.prior_row(normalize),
        top=top,
        names=(model.names if top else model.column_names(named=True)) if names else None,
        details=details,
        has_baseline=Baseline.of(model) is not None,
        as_frame=names or details or keeps_index or library != "default",
        # A partition may be decoded on the GPU for a client that has none.
        in_cudf=library == "default" and on_gpu(getattr(documents, "_meta", documents)),
    )
    if details:
        _check_details(form)
    task, frames = partial(_transform, bound.scorer, form, normalize), {}
    if own is not None:
        labelled = inputs.is_table(documents) and not inputs.is_corpus(X)
        task = partial(_under_own_priors, bound.scorer, form, normalize, own.alpha, labelled)
        frames = {"covariates": own.covariates}
    if inputs.is_lazy(documents):
        return form.described(estimator.partitions.mapped(bound, task, form, frames))
    shares = bound.at_once(task, *map(grouping.eager, frames.values()))
    if library == "polars":
        import polars

        return polars.from_pandas(shares)
    return shares


def _transform(scorer: Scorer, form: ShareForm, normalize: bool, documents: Any) -> Any:
    inference, details = scorer.inference, None
    if form.details:
        counts, unknown = scorer.counts_and_unknown(documents)
        details = _details(inference, counts, unknown.by_document)
    else:
        counts = scorer.counts(documents)
    if form.top is None:
        shares = inference.shares(counts, normalize)
    else:
        shares = inference.top_shares(counts, form.top)
    return form.described(form.shaped(shares, documents, details))


def _under_own_priors(
    scorer: Scorer,
    form: ShareForm,
    normalize: bool,
    alpha: Callable[[Any], np.ndarray],
    labelled: bool,
    documents: Any,
    covariates: Any,
) -> Any:
    n_documents = documents.shape[0] if hasattr(documents, "shape") else len(documents)
    labels = documents.index if labelled else None
    frame = alignment.paired(covariates, n_documents, labels, "covariates")
    inference = scorer.inference.under(lambda rows: alpha(frame.iloc[rows]))
    scorer = dataclasses.replace(scorer, inference=inference)
    return _transform(scorer, form, normalize, documents)


def _check_details(form: ShareForm) -> None:
    if form.top is None and (clashes := set(DETAILS).intersection(form.names or ())):
        raise InputError(f"a topic is named {min(clashes)!r}, as a column of the details is")
    if not form.has_baseline:
        warnings.warn(
            "outlier is null, since the model has no baseline: give it one with "
            "editing.with_baseline(lda, X), or with dask-gpulda edit MODEL INPUT --baseline",
            stacklevel=4,
        )


def _details(inference: Inference, counts: Any, unknown: np.ndarray) -> list[np.ndarray]:
    """The columns that `DETAILS` names."""
    columns = np.empty((len(Familiarity._fields), len(unknown)))
    for documents in inference.slices(inference.cells(counts)):
        columns[:, documents.rows] = Familiarity.of(documents, unknown[documents.rows])
    found, baseline = Familiarity(*columns), Baseline.of(inference.model)
    flags = np.zeros(len(unknown), bool) if baseline is None else baseline.rule.flags(found)
    return [found.tokens, found.known_share, flags]
