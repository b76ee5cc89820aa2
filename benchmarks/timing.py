"""Times a fit through the public interface, and prints tables."""

import time
from typing import NamedTuple

from sklearn.callback import FitCallback

from dask_gpulda import LDA


class Watcher(FitCallback):
    """A scikit-learn callback that hands each report to `function`, which may stop the fit."""

    def __init__(self, function):
        self._function = function

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        return hasattr(context, "progress") and bool(self._function(context.progress))


class Run(NamedTuple):
    lda: LDA
    sweep_seconds: float
    fit_seconds: float

    @property
    def tokens_per_second(self):
        return self.lda.n_tokens_ * self.lda.n_iter_ / self.sweep_seconds


def timed_fit(counts, n_topics, sweeps, warm=True, **parameters):
    """Fit with the priors 50 / K and 0.01; with `warm`, after a small fit that compiles."""
    priors = {"doc_topic_prior": 50 / n_topics, "topic_word_prior": 0.01, "random_state": 0}
    lda = LDA(n_topics, **{**priors, **parameters})
    if warm:
        lda.set_params(max_iter=1).fit(counts[:200])
    reports = []
    lda.set_params(max_iter=sweeps).set_callbacks(Watcher(reports.append))
    began = time.perf_counter()
    lda.fit(counts)
    return Run(lda.set_callbacks(), reports[-1].seconds, time.perf_counter() - began)


def row(*cells):
    """One line of a Markdown table, printed at once."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    print(flush=True)
    row(*names)
    row(*["---"] * len(names))
