"""Adds documents to a fitted `LDA`, and keeps it from counting any twice."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.callback import with_callbacks

from dask_gpulda.base.cells import wrong_width
from dask_gpulda.base.sketch import FEWEST_MATCHES, Sketches, n_distinct
from dask_gpulda.cluster.job import Job, Result
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import baselines, fitting, inputs, retraining, seeds
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.fitting import PLAIN, Counted, Variant, Words
from dask_gpulda.estimator.progress import reporting
from dask_gpulda.model.identity import COUNTED
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.guides import Guides
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.text import is_text

#: The shares of new input that the model may have counted, short of a refusal and of a warning.
_REFUSED, _NAMED = 0.5, 0.05
#: The share of new input that may repeat the rest of it, short of a warning.
_REPEATS_NAMED = 0.25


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
    job, before = fitting.make_job(lda, variant), lda.model_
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
        job, _ = fitting.seeded(
            job, seeds.still_named(lda.seed_words, names), corpus, variant, before
        )
        known = Sketches.of(before.annexes.get(COUNTED, {}), shape[0])
        check = None if count_again else partial(_check_repeats, known)
        found = fitting.sampled(lda, job, corpus, report, variant, known, check)
        found = found._replace(result=_joined(earlier, found.result, job))
        model = found.model(corpus, before.annexes)
        model = replace(model, given_names=before.given_names, stability=before.stability)
        model = baselines.after_update(model, found.sample, job, before=before, decay=decay)
        visible = lda.model_
        model = retraining.narrowed(lda, before, model, visible.n_topics)
        # Like `stability_`, it tells of the chains that found the topics.
        facts = found.facts(job) | {"n_init": lda.n_init_}
        lda._revise(variant.finished(model, found.result.priors), facts)
    retraining.warn_of_changes(visible, lda.model_)


def counted_for_model(
    lda: BaseLDA, job: Job, X: Any, vocabulary: Words = None, grow: bool = False
) -> Counted:
    """`X` as counts whose first columns are the model's."""
    model, memory_limit = lda.model_, job.sharding.memory_limit
    X, named = inputs.unwrap(
        X, job.sampler.device, memory_limit, vocabulary, model.n_words, joined=True
    )
    if is_text(X):
        vectorizer = fitting.on_device(lda, inputs.vectorizer_of(model))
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


def _check_repeats(known: Sketches, counts: ScannedCounts) -> None:
    """Refuse or warn of documents that the model has counted, or that come twice."""
    sketch, n_documents = counts.sums.sketch, counts.sums.n_hashed
    overlap = known.overlap(sketch)
    found = f"the model has already counted about {max(overlap.share, 0.01):.0%} of these documents"
    mostly_old = overlap.share >= _REFUSED and overlap.n_matches >= FEWEST_MATCHES
    if mostly_old or overlap.repeats_a_batch:
        raise InputError(
            f"{found}, as after a retry or when files were rewritten or compacted. Give it only "
            "new ones, or pass count_again=True (--count-again) to count them twice"
        )
    if overlap.share >= _NAMED:
        warnings.warn(f"{found}, and counts those again", stacklevel=2)
    n_repeats = n_documents - n_distinct(sketch)
    if n_repeats >= max(_REPEATS_NAMED * n_documents, FEWEST_MATCHES):
        warnings.warn(
            f"about {n_repeats / n_documents:.0%} of the new documents repeat others among them, "
            "as when files lie beside their compacted copy; each is counted",
            stacklevel=2,
        )
