"""Applies a fitted model to documents: at once if they are eager, partition by partition if not."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Mapping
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
from dask_gpulda.estimator import checks, columns, inputs
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.outputs import DETAILS, ShareForm
from dask_gpulda.model.baseline import Baseline
from dask_gpulda.model.identity import identity
from dask_gpulda.model.inference import Inference
from dask_gpulda.model.measures import Familiarity
from dask_gpulda.model.questions import CorpusPart
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import is_text
from dask_gpulda.text.unknown import Unknown

if TYPE_CHECKING:
    from distributed import Client

#: From some rows of covariates, in pandas, to their priors: documents by topics, in float32.
OwnAlpha = Callable[[Any], np.ndarray]

#: Hashing a model takes far longer than scoring one text.
_identities: WeakKeyDictionary[TopicModel, str] = WeakKeyDictionary()


@dataclasses.dataclass(frozen=True, eq=False)
class Scorer:
    """All that a task needs to apply a model to a partition of one corpus."""

    inference: Inference
    is_text: bool
    #: Whether the documents' index means anything. That of a `Corpus` starts anew in each file.
    labelled: bool
    count_unknown: bool
    #: The names of the frames that come with each partition.
    frame_names: list[str]
    own_alpha: OwnAlpha | None
    #: For counts in another vocabulary: its words, and the model's column of each or -1.
    words: list[str] | None = None
    columns: np.ndarray | None = None

    def read(self, documents: Any, *frames: Any) -> tuple[Inference, CorpusPart]:
        """A partition in the model's columns, and the inference that is for its documents."""
        if self.count_unknown:
            counts, unknown = self._counts_and_unknown(documents)
        else:
            counts, unknown = self._counts(documents), None
        labels = documents.index if self.labelled else None
        paired = {
            name: alignment.paired(frame, counts.shape[0], labels, name)
            for name, frame in zip(self.frame_names, frames, strict=True)
        }
        inference = self.inference
        if (alpha := self.own_alpha) is not None:
            inference = inference.under(lambda rows: alpha(paired["covariates"].iloc[rows]))
        given = documents if self.is_text else counts
        return inference, CorpusPart(counts, given, labels, paired, unknown)

    def _counts(self, documents: Any) -> Any:
        model = self.inference.model
        if self.is_text:
            return inputs.vectorizer_of(model).count_partition(documents, self.inference.device)
        if inputs.is_table(documents):
            documents = inputs.frame_values(documents)
        if self.columns is None:
            return documents
        return inputs.moved(documents, self.columns, model.n_words)

    def _counts_and_unknown(self, documents: Any) -> tuple[Any, Unknown]:
        if self.is_text:
            vectorizer = inputs.vectorizer_of(self.inference.model)
            return vectorizer.count_with_unknown(documents, self.inference.device)
        counts = self._counts(documents)
        by_document, terms, tokens = np.zeros(counts.shape[0]), [], np.empty(0)
        if self.words is not None and self.columns is not None:
            given, is_unknown = sparse.csr_matrix(to_host(documents)), self.columns < 0
            by_document = given @ is_unknown.astype(np.float64)
            totals = np.ones(given.shape[0]) @ given
            (used,) = np.nonzero(is_unknown & (totals > 0))
            terms, tokens = [self.words[column] for column in used], totals[used]
        by_term = pa.table({"term": pa.array(terms, pa.large_string()), "tokens": tokens})
        return counts, Unknown(by_document, by_term)


class Bound(NamedTuple):
    """A corpus, the frames that go with it row for row, and the model that is applied to it."""

    client: Client | None
    documents: Any
    frames: Mapping[str, Any]
    scorer: Scorer

    def at_once(self, task: Callable[..., Any]) -> Any:
        """`task` of eager documents and frames: here, unless only the workers have the device."""
        task = partial(task, self.documents, *map(columns.eager, self.frames.values()))
        if self.client is None or self.scorer.inference.device == "cpu" or not gpu_problem():
            return task()
        return estimator.partitions.on_worker(self.client, task)


def bind(
    lda: BaseLDA,
    X: Any,
    frames: Mapping[str, Any] | None = None,
    *,
    count_unknown: bool = False,
    own_alpha: OwnAlpha | None = None,
) -> Bound:
    """Check `X` against the model. `own_alpha` is for the frame "covariates"."""
    model, client, frames = lda.model_, current_client(), frames or {}
    device = resolve_device(lda.device, client)
    documents, words = inputs.unwrap(
        X, device, checks.memory_limit(lda.memory_limit), n_words=model.n_words
    )
    if inputs.is_lazy(documents):
        model = model.for_scoring()
    text, moves = is_text(documents), None
    if text:
        inputs.vectorizer_of(model)
    elif inputs.is_table(documents) and documents.ndim == 2:
        documents = inputs.aligned_frame(documents, model.words, model.n_words)
    else:
        documents = inputs.as_matrix(documents)
        if words is not None and model.vocabulary is not None and words != model.words:
            inputs.check_width(words, documents.shape[1])
            moves = inputs.columns_of(words, model.vocabulary)
            if not count_unknown:
                inputs.require_known(moves)
        elif documents.shape[1] != model.n_words:
            raise wrong_width(documents.shape[1], model.n_words)
    labelled = inputs.is_table(documents) and not inputs.is_corpus(X)
    for name, frame in frames.items():
        # Columns of one Dask frame have the same divisions, and are not read for this.
        both_lazy = inputs.is_lazy(documents) and inputs.is_lazy(frame)
        if labelled and both_lazy and frame.divisions != documents.divisions:
            alignment.check_order(documents, frame, name)
    scorer = Scorer(
        inference=Inference(model, device, checks.n_threads(lda.n_jobs), trusted=text),
        is_text=text,
        labelled=labelled,
        count_unknown=count_unknown,
        frame_names=list(frames),
        own_alpha=own_alpha,
        words=None if moves is None else words,
        columns=moves,
    )
    return Bound(client, documents, frames, scorer)


def transform(
    lda: BaseLDA,
    X: Any,
    top: int | None,
    names: bool,
    normalize: bool,
    details: bool,
    **own_priors: Any,
) -> Any:
    """Topic shares, in the kind of container that `X` is or that `set_output` asks for.

    `own_priors` are the `frames` and the `own_alpha` of `bind`.
    """
    model, bound = lda.model_, bind(lda, X, count_unknown=details, **own_priors)
    documents = bound.documents
    if top is not None:
        top = min(checks.whole("top", top), model.n_topics)
        if not normalize:
            raise InputError("top keeps the largest shares, so it needs normalize=True")
    configured = getattr(lda, "_sklearn_output_config", {}).get("transform")
    library = configured or get_config()["transform_output"]
    if model not in _identities:
        _identities[model] = identity(model)
    eager_counts = not (inputs.is_lazy(documents) or bound.scorer.is_text)
    as_array = eager_counts and lda._counts_give_arrays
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
    task = partial(_transform, bound.scorer, form, normalize)
    if inputs.is_lazy(documents):
        return form.described(estimator.partitions.mapped(bound, task, form))
    shares = bound.at_once(task)
    if library == "polars":
        import polars

        return polars.from_pandas(shares)
    return shares


def _transform(
    scorer: Scorer, form: ShareForm, normalize: bool, documents: Any, *frames: Any
) -> Any:
    inference, partition = scorer.read(documents, *frames)
    details = None
    if partition.unknown is not None:
        details = _details(inference, partition.counts, partition.unknown.by_document)
    if form.top is None:
        shares = inference.shares(partition.counts, normalize)
    else:
        shares = inference.top_shares(partition.counts, form.top)
    return form.described(form.shaped(shares, documents, details))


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
    measures = np.empty((len(Familiarity._fields), len(unknown)))
    for documents in inference.slices(inference.cells(counts)):
        measures[:, documents.rows] = Familiarity.of(documents, unknown[documents.rows])
    found, baseline = Familiarity(*measures), Baseline.of(inference.model)
    flags = np.zeros(len(unknown), bool) if baseline is None else baseline.rule.flags(found)
    return [found.tokens, found.known_share, flags]
