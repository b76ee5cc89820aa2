"""From a user's corpus to a fitted `LDA`. An update has some of the same steps."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.callback import with_callbacks

from dask_gpulda.base.client import current_client, resolve_device
from dask_gpulda.base.sketch import Sketches
from dask_gpulda.cluster import fit as driver
from dask_gpulda.cluster.job import Job, Result
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.estimator import baselines, inputs, parameters, retraining, scikit_learn, seeds
from dask_gpulda.estimator.base import BaseLDA
from dask_gpulda.estimator.progress import Report, reporting
from dask_gpulda.estimator.seeds import SeedWords
from dask_gpulda.model.identity import COUNTED
from dask_gpulda.model.leave_one_out import CorpusSample
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.guides import Guides
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.text import CountVectorizer, is_text
from dask_gpulda.text.unknown import TextSample

Words = Iterable[str] | None


def _unchanged(model: TopicModel, priors: Priors) -> TopicModel:
    return model


@dataclass(frozen=True)
class Variant:
    """All that a variant of LDA hands to a fit. With no arguments, plain LDA."""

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
    vectorizer = on_device(lda, scikit_learn.own_vectorizer(given))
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
        job, seeded_names = seeded(job, lda.seed_words, corpus, variant, start)
        found = sampled(lda, job, corpus, report, variant, Sketches(corpus.counts.shape[1]))
        model = found.model(corpus, annexes={})
        lasting = {} if start is None else retraining.lasting_names(start, model)
        model = replace(model, given_names=lasting | seeded_names)
        model = variant.finished(baselines.after_fit(model, found.sample, job), found.result.priors)
        if start is not None:
            model = retraining.narrowed(lda, start, model, n_topics)
        lda._hold(model, found.facts(job))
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


def seeded(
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


class Sampled(NamedTuple):
    """What the chains made of a corpus."""

    result: Result
    #: The documents that the baseline is to be measured on.
    sample: CorpusSample
    #: Of the documents that the model has counted, with these.
    sketches: Sketches

    def model(self, corpus: Counted, annexes: Mapping[str, Any]) -> TopicModel:
        """`annexes` are those of the model that is being updated."""
        counted = {**annexes.get(COUNTED, {}), "documents": self.sketches._asdict()}
        return TopicModel(
            counts=self.result.word_topic,
            doc_topic_prior=np.array(self.result.priors.doc_topic, np.float64),
            topic_word_prior=self.result.priors.topic_word,
            words=corpus.words,
            average=self.result.average,
            stability=self.result.stability,
            vectorizer=corpus.vectorizer,
            annexes={**annexes, COUNTED: counted},
        )

    def facts(self, job: Job) -> dict[str, Any]:
        return {**self.result._asdict(), "device": job.sampler.device}


def sampled(
    lda: BaseLDA,
    job: Job,
    corpus: Counted,
    report: Report,
    variant: Variant,
    known: Sketches,
    check: Callable[[ScannedCounts], None] | None = None,
) -> Sampled:
    """Run the chains. `check` may refuse the corpus once it is scanned, before they start."""
    method = scikit_learn.translated(lda, corpus.counts).learning_method
    parameters.check_average(job.sweeps.average, method)
    job = replace(job, sampler=replace(job.sampler, method=method))
    scans = []

    def admit(counts: ScannedCounts) -> None:
        if check is not None:
            check(counts)
        scans.append((baselines.sample_of(counts, corpus.sample), counts.sums.sketch))

    client = current_client()
    result = driver.fit(client, corpus.counts, job, report, variant.columns, admit, known.n_words)
    sample, sketch = scans[-1]
    return Sampled(result, sample, known.with_batch(sketch))


def on_device(lda: BaseLDA, vectorizer: CountVectorizer) -> CountVectorizer:
    """Text stays off the GPU if the model does. Otherwise it takes cuDF where there is one."""
    return copy.copy(vectorizer).set_params(device="cpu") if lda.device == "cpu" else vectorizer
