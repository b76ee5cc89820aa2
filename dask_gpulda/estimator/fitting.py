"""From a user's corpus to a fitted `LDA`: a first fit, or an update."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.callback import with_callbacks

from dask_gpulda.base.cells import wrong_width
from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.cluster import fit as driver
from dask_gpulda.cluster.job import Job, Result
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import (
    baselines,
    inputs,
    parameters,
    retraining,
    scikit_learn,
    seeds,
)
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.counted import Admission
from dask_gpulda.estimator.progress import Report, reporting
from dask_gpulda.estimator.seeds import SeedWords
from dask_gpulda.estimator.variant import PLAIN, Variant
from dask_gpulda.model.leave_one_out import CorpusSample
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.guides import Guides
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.text import CountVectorizer, is_text
from dask_gpulda.text.unknown import TextSample

Words = Iterable[str] | None


class Counted(NamedTuple):
    """A corpus as counts. `LDA.fit` takes one, so that several fits can share one tokenising."""

    counts: Any
    words: list[str] | None
    vectorizer: CountVectorizer | None = None
    #: The names of the columns, if the corpus was a frame of counts.
    feature_names: list[str] | None = None
    #: For the baseline, if the corpus was text. It belongs to these very `counts`.
    sample: TextSample | None = None


def make_job(lda: BaseLDA, variant: Variant = PLAIN) -> Job:
    """The checked parameters, for the device that the workers have."""
    # A wrong parameter is named before any waiting for workers.
    job = parameters.make_job(scikit_learn.translated(lda), "cpu", variant.n_topics)
    if "perp_tol" in scikit_learn.without_effect(lda):
        job = replace(job, sweeps=replace(job.sweeps, perp_tol=None))
    device = resolve_device(lda.device, current_client())
    return replace(job, sampler=replace(job.sampler, device=device, prior=variant.prior))


def counted(
    lda: BaseLDA, job: Job, X: Any, vocabulary: Words = None, start: TopicModel | None = None
) -> Counted:
    """`X` as counts; text by a newly fitted copy of the estimator's vectorizer, or of `start`'s."""
    if isinstance(X, Counted):
        return X
    X, words = inputs.unwrap(
        X, job.sampler.device, job.sharding.memory_limit, vocabulary, joined=True
    )
    if not is_text(X):
        counts, names = inputs.as_matrix(X), inputs.column_names(X)
        inputs.check_width(words, counts.shape[1])
        return Counted(counts, words or names, feature_names=names)
    given = retraining.text_settings(start) if lda.vectorizer is None else lda.vectorizer
    vectorizer = _on_device(lda, scikit_learn.own_vectorizer(given))
    if words is not None:
        vectorizer.set_params(vocabulary=words)
    counts, sample = vectorizer.fit_corpus(X, job.sharding.memory_limit)
    return Counted(counts, vectorizer.get_feature_names_out().tolist(), vectorizer, sample=sample)


@with_callbacks
def fit(lda: BaseLDA, X: Any, vocabulary: Words, start_from: Any, variant: Variant = PLAIN) -> None:
    """Give `lda` a new model."""
    job = make_job(lda, variant)
    n_topics = job.sampler.n_topics
    start = None if start_from is None else retraining.starting_model(start_from, n_topics)
    scikit_learn.warn_of_differences(lda)
    with reporting(lda) as report:
        corpus = counted(lda, job, X, vocabulary, start)
        if start is not None:
            if variant.n_topics is None:
                job, start = retraining.widened_start(job, start, corpus.words)
            shape = corpus.counts.shape[1], job.sampler.n_topics
            weights = retraining.starting_weights(start, corpus.words, shape)
            job = replace(job, guides=Guides(start_from=weights))
        job, seeded_names = _seeded(job, lda.seed_words, corpus, variant, start)
        admission = Admission(corpus.counts.shape[1])
        result, sample = _sampled(lda, job, corpus, report, variant, admission)
        model = _model(corpus, result, admission)
        lasting = {} if start is None else retraining.lasting_names(start, model)
        model = replace(model, given_names=lasting | seeded_names)
        model = variant.finished(baselines.after_fit(model, sample, job), result.priors)
        if start is not None:
            model = retraining.narrowed(lda, start, model, n_topics)
        lda._hold(model, _facts(job, result))
    lda.__dict__.pop("feature_names_in_", None)
    if corpus.feature_names:
        lda.feature_names_in_ = np.array(corpus.feature_names, dtype=object)
    scikit_learn.warn_of_few_sweeps(lda)
    if (empty := np.flatnonzero(lda.model_.empty)).size:
        fewer = "fewer topics" if variant.n_topics else "a smaller n_components"
        warnings.warn(
            f"{len(empty)} of the {n_topics} topics are empty, such as topic {empty[0]}: "
            f"the corpus has no tokens for them, and {fewer} may suit it",
            stacklevel=4,
        )


def check_decay(decay: Any) -> float:
    if not isinstance(decay, Real) or not 0 < float(decay) <= 1:
        raise InputError(f"decay must be above 0 and at most 1, not {decay!r}")
    return float(decay)


@with_callbacks
def update(
    lda: BaseLDA,
    X: Any,
    vocabulary: Words,
    decay: float,
    grow: bool,
    count_again: bool = False,
    variant: Variant = PLAIN,
) -> None:
    """Add the documents `X` to the model of `lda`."""
    job, before = make_job(lda, variant), lda.model_
    if job.sampler.n_topics != before.n_topics:
        raise InputError(
            f"n_components is {job.sampler.n_topics}, but the model has {before.n_topics} topics; "
            "partial_fit cannot change their number"
        )
    job, before = retraining.widened(job, before)
    with reporting(lda) as report:
        corpus = counted_for_model(lda, job, X, vocabulary, grow)
        shape = corpus.counts.shape[1], job.sampler.n_topics
        earlier = replace(
            before,
            counts=_faded(before.counts, decay, shape),
            average=None if before.average is None else _faded(before.average, decay, shape),
        )
        job = replace(job, guides=Guides(earlier=earlier.word_topic))
        names = [*before.given_names.values(), *variant.named_topics]
        job, _ = _seeded(job, seeds.still_named(lda.seed_words, names), corpus, variant, before)
        admission = Admission(shape[0], before, count_again)
        result, sample = _sampled(lda, job, corpus, report, variant, admission)
        result = _joined(earlier, result, job)
        model = _model(corpus, result, admission)
        model = replace(
            model,
            given_names=before.given_names,
            stability=before.stability,
            annexes={**before.annexes, **model.annexes},
        )
        model = baselines.after_update(model, sample, job, before=before, decay=decay)
        visible = lda.model_
        model = retraining.narrowed(lda, before, model, visible.n_topics)
        # Like `stability_`, it tells of the chains that found the topics.
        facts = _facts(job, result) | {"n_init": lda.n_init_}
        lda._revise(variant.finished(model, result.priors), facts)
    retraining.warn_of_changes(visible, lda.model_)


def _seeded(
    job: Job, seed_words: SeedWords, corpus: Counted, variant: Variant, start: TopicModel | None
) -> tuple[Job, dict[int, str]]:
    """The job with its seeds, and the names that those give to topics."""
    named = {} if start is None else {name: [k] for k, name in start.given_names.items()}
    placed = seeds.placed_seeds(
        seed_words,
        corpus.words,
        corpus.vectorizer,
        job.sampler.n_topics,
        named_topics={**named, **variant.named_topics},
        start=job.guides.start_from,
    )
    return replace(job, guides=replace(job.guides, seeds=placed.pairs)), placed.names


def _sampled(
    lda: BaseLDA, job: Job, corpus: Counted, report: Report, variant: Variant, admission: Admission
) -> tuple[Result, CorpusSample]:
    """The chains' result, and the documents that its baseline is to be measured on."""
    method = scikit_learn.translated(lda, corpus.counts).learning_method
    parameters.check_average(job.sweeps.average, method)
    job = replace(job, sampler=replace(job.sampler, method=method))
    samples = []

    def admit(counts: ScannedCounts) -> None:
        admission(counts)
        samples.append(baselines.sample_of(counts, corpus.sample))

    scanning = variant.columns, admit, admission.hashed_words
    return driver.fit(current_client(), corpus.counts, job, report, *scanning), samples[-1]


def _joined(earlier: TopicModel, result: Result, job: Job) -> Result:
    """The model of the new documents, joined with the one that they update."""
    average = None
    if result.average is not None or earlier.average is not None:
        average = (result.weights + earlier.word_topic).astype("float32")
    # The new documents alone may be too few to learn priors from.
    priors = job.priors.over(Priors(earlier.doc_topic_prior, earlier.topic_word_prior))
    counts = _sum(result.word_topic, earlier.counts)
    return result._replace(word_topic=counts, average=average, priors=priors)


def _sum(counts: sparse.csr_matrix, more: sparse.csr_matrix) -> sparse.csr_matrix:
    """One fit's counts have 32 bits, and those of many together may need more."""
    overflows = int(counts.max()) + int(more.max()) > np.iinfo(np.int32).max
    if overflows and counts.dtype.kind == "i":
        counts = counts.astype(np.int64)
    return counts + more


def _model(corpus: Counted, result: Result, admission: Admission) -> TopicModel:
    return TopicModel(
        counts=result.word_topic,
        doc_topic_prior=np.array(result.priors.doc_topic, np.float64),
        topic_word_prior=result.priors.topic_word,
        words=corpus.words,
        average=result.average,
        stability=result.stability,
        vectorizer=corpus.vectorizer,
        annexes=admission.annexes,
    )


def _facts(job: Job, result: Result) -> dict[str, Any]:
    return {**result._asdict(), "device": job.sampler.device}


def _on_device(lda: BaseLDA, vectorizer: CountVectorizer) -> CountVectorizer:
    """Text stays off the GPU if the model does. Otherwise it takes cuDF where there is one."""
    return copy.copy(vectorizer).set_params(device="cpu") if lda.device == "cpu" else vectorizer


def counted_for_model(
    lda: BaseLDA, job: Job, X: Any, vocabulary: Words = None, grow: bool = False
) -> Counted:
    """`X` as counts whose first columns are the model's."""
    model, memory_limit = lda.model_, job.sharding.memory_limit
    X, named = inputs.unwrap(
        X, job.sampler.device, memory_limit, vocabulary, model.n_words, joined=True
    )
    if is_text(X):
        vectorizer = _on_device(lda, inputs.vectorizer_of(model))
        if not grow:
            counts, sample = vectorizer.hold_corpus(X, memory_limit)
            return Counted(counts, model.words, model.vectorizer, sample=sample)
        vectorizer = vectorizer.grown(X, memory_limit)
        words = vectorizer.get_feature_names_out().tolist()
        counts, sample = vectorizer.hold_corpus(X, memory_limit)
        return Counted(counts, words, vectorizer, sample=sample)
    counts, named = inputs.as_matrix(X), named or inputs.column_names(X)
    all_words = model.words
    if grow:
        if all_words is None or named is None or model.vectorizer is not None:
            raise InputError("grow_vocabulary needs the kind of input, with words, that was fitted")
        all_words = list(dict.fromkeys(all_words + named))
    if all_words is not None and named is not None:
        counts = inputs.aligned(counts, named, {word: i for i, word in enumerate(all_words)})
    elif counts.shape[1] != model.n_words:
        raise wrong_width(counts.shape[1], model.n_words)
    return Counted(counts, all_words, model.vectorizer)


def _faded(counts: sparse.csr_matrix, decay: float, shape: tuple[int, int]) -> sparse.csr_matrix:
    faded = counts.copy() if decay == 1 else counts * decay
    faded.resize(shape)
    return faded
