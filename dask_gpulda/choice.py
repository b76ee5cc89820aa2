"""Chooses the number of topics, by how many of a fit's topics come back under another seed.

With too few topics, chains merge subjects in different ways. With too many, the spare topics hold
noise or copy another. Perplexity cannot tell: on real text it falls long after topics have stopped
making sense, and spare topics help a chain to find the true ones.
"""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from dask_gpulda.base import client, graphs, steps
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.effort import SETTLED_SWEEPS
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import fitting, inputs
from dask_gpulda.estimator.checks import whole
from dask_gpulda.estimator.parameters import MOST_TOPICS
from dask_gpulda.estimator.seeds import fewest_topics
from dask_gpulda.lda import LDA
from dask_gpulda.sampling import consensus

#: One document in this many is held out.
_HELD_OUT = 10

#: A number is not chosen if its perplexity is this much above a smaller number's. Where subjects
#: have few words, the splinters of one resemble another seed's by chance, and so pass for sound.
_MOST_LOSS = 0.05

#: The search doubles the topics for as long as perplexity falls by this fraction, up to the most.
_LEAST_GAIN, _MOST_SEARCHED = 0.005, 4096
#: It also ends at this many times a good choice, but not below so many topics: a corpus of many
#: subjects may have a few broad topics that are sound, and then nothing sound for a long way.
_BEYOND, _FEWEST_SEARCHED = 4, 256
#: It then tries numbers beside the choice, until its neighbours are within this ratio.
_CLOSE = 1.2


class Choice(NamedTuple):
    """What `choose_topics` found.

    Attributes
    ----------
    table : DataFrame
        A row for each number of `topics` that was tried, each figure the mean of two fits:
        held-out `perplexity`; NPMI `coherence`; `stability`, the share of the topics that the other
        fit found too; `duplicates`, the topics that repeat another; `sound`, those that are stable
        and no duplicate; and whether it is `chosen`.
    best : LDA
        A fit of all the documents, with the chosen number of topics.
    """

    table: pd.DataFrame
    best: LDA


class _Scores(NamedTuple):
    perplexity: float
    coherence: float
    stability: float
    duplicates: float
    sound: float


def choose_topics(
    X: Any,
    candidates: Iterable[int] | None = None,
    *,
    vocabulary: fitting.Words = None,
    callbacks: Sequence[Any] = (),
    **lda_parameters: Any,
) -> Choice:
    """Fit several numbers of topics, and choose that whose sound topics most outnumber the others.

    Text is tokenised once. A warning says so if the choice is the least or the greatest tried.

    Parameters
    ----------
    X, vocabulary : as for `LDA.fit`
    candidates : sequence of int, optional
        The numbers of topics to try. None searches from 2 to 4,096.
    callbacks : sequence, optional
        Set on every fit.
    **lda_parameters
        Any of `LDA`'s but `n_components`. Trials are single chains of at most 200 sweeps.

    Examples
    --------
    >>> subjects = ["rocket orbit moon", "bread flour oven", "puck goalie rink"]
    >>> rng = np.random.default_rng(0)
    >>> texts = [" ".join(rng.choice(words.split(), 20)) for words in subjects * 40]
    >>> choose_topics(texts, [2, 3, 6], random_state=0).best.n_components
    3
    """
    if "n_components" in lda_parameters:
        raise InputError(
            "choose_topics chooses n_components; give the numbers to try as candidates"
        )
    numbers = None if candidates is None else _checked(candidates)
    lda = LDA(numbers[0] if numbers else _MOST_SEARCHED, **lda_parameters)
    trials = _Trials(lda, X, vocabulary, callbacks)
    if numbers is None:
        fewest = max(2, fewest_topics(lda.seed_words))
        scores = _searched(trials.score, fewest)
    else:
        scores = {number: trials.score(number) for number in numbers}
    chosen = _chosen(scores)
    _warn_of_doubts(scores, chosen)
    table = pd.DataFrame(scores.values(), index=pd.Index(scores, name="topics")).sort_index()
    best = trials.estimator(n_components=chosen).fit(trials.corpus)
    return Choice(table.assign(chosen=table.index == chosen), best)


def _checked(candidates: Any) -> list[int]:
    is_sequence = isinstance(candidates, Iterable) and not isinstance(candidates, str)
    if not (numbers := list(candidates) if is_sequence else []):
        raise InputError(
            f"candidates must be numbers of topics, such as [20, 50], not {candidates!r}"
        )
    return sorted({whole("a candidate", number, 1, MOST_TOPICS) for number in numbers})


def _margin(scores: dict[int, _Scores], n_topics: int) -> float:
    """By how many the sound topics outnumber the others."""
    return 2 * scores[n_topics].sound - n_topics


def _chosen(scores: dict[int, _Scores]) -> int:
    def overfits(n_topics: int) -> bool:
        least = min(scores[n].perplexity for n in scores if n <= n_topics)
        return scores[n_topics].perplexity > (1 + _MOST_LOSS) * least

    return max(itertools.filterfalse(overfits, sorted(scores)), key=partial(_margin, scores))


def _searched(score: Callable[[int], _Scores], fewest: int) -> dict[int, _Scores]:
    scores, last = {fewest: score(fewest)}, fewest
    while (number := 2 * last) <= _MOST_SEARCHED:
        scores[number] = score(number)
        best = _chosen(scores)
        far_beyond = _margin(scores, best) > 0 and number >= max(_BEYOND * best, _FEWEST_SEARCHED)
        if far_beyond or scores[number].perplexity > (1 - _LEAST_GAIN) * scores[last].perplexity:
            break
        last = number
    while True:
        tried = sorted(scores)
        at = tried.index(best := _chosen(scores))
        far = [n for n in tried[max(at - 1, 0) : at + 2] if max(n / best, best / n) > _CLOSE]
        if not (between := {round(math.sqrt(best * n)) for n in far} - set(tried)):
            return scores
        scores |= {number: score(number) for number in sorted(between)}


def _warn_of_doubts(scores: dict[int, _Scores], chosen: int) -> None:
    if _margin(scores, chosen) <= 0:
        warnings.warn(
            f"at no number tried, from {min(scores)} to {max(scores)}, did most topics come back "
            f"under another seed, so the choice of {chosen} means little; try other candidates",
            stacklevel=3,
        )
    if chosen == max(scores) or chosen == min(scores) > 2:
        side = "more" if chosen == max(scores) else "fewer"
        warnings.warn(
            f"the choice of {chosen} topics is at the edge of the candidates, so {side} may be "
            "better; add some, or give none to have them searched",
            stacklevel=3,
        )


def _rows(counts: Any, held_out: bool) -> sparse.csr_matrix:
    """One side of the split. It goes by content, so partitions and copies make no difference."""
    counts = sparse.csr_matrix(to_host(counts))
    with np.errstate(invalid="ignore"):  # the fit names a count that is no number
        sums = counts.astype(np.uint64) @ pd.util.hash_array(np.arange(counts.shape[1]))
    return counts[(pd.util.hash_array(sums) % _HELD_OUT == 0) == held_out]


def _split(counts: Any) -> tuple[Any, Any]:
    """The training and the held-out documents."""
    if inputs.is_lazy(counts):
        parts = counts.to_delayed().ravel()
        sides = [
            [delayed(_rows, pure=False)(part, held_out) for part in parts]
            for held_out in (False, True)
        ]
        (cells,) = client.compute([[part.nnz for part in side] for side in sides])
        meta = graphs.csr_meta(counts.dtype)
        train, test = (graphs.row_array(side, None, counts.shape[1], meta) for side in sides)
    else:
        train, test = _rows(counts, held_out=False), _rows(counts, held_out=True)
        cells = [[train.nnz], [test.nnz]]
    if all(map(any, cells)):
        return train, test
    warnings.warn(
        "there are too few distinct documents to hold some out, so perplexity is that of the "
        "training documents",
        stacklevel=4,
    )
    return counts, counts


class _Trials:
    """Fits of one corpus, which is counted once."""

    def __init__(
        self, lda: LDA, X: Any, vocabulary: fitting.Words, callbacks: Sequence[Any]
    ) -> None:
        job = fitting.make_job(lda)
        self._parameters, self._callbacks = lda.get_params(deep=False), callbacks
        # Unset seeds would not do: both fits of a trial would resume one checkpoint.
        self._seeds = job.seed or 0, (job.seed or 0) ^ 1
        self._max_iter = min(job.sweeps.max_iter, SETTLED_SWEEPS)
        corpus = fitting.counted(lda, job, X, vocabulary)
        counts = corpus.counts.persist() if inputs.is_lazy(corpus.counts) else corpus.counts
        self.corpus = corpus._replace(counts=counts)
        self._train, self._test = _split(counts)

    def estimator(self, **changes: Any) -> LDA:
        lda = LDA(**{**self._parameters, **changes})
        return lda.set_callbacks(*self._callbacks) if self._callbacks else lda

    def score(self, n_topics: int) -> _Scores:
        steps.begin(f"trying {n_topics:,} topics")
        with warnings.catch_warnings():
            # Trials are meant to overshoot, and a corpus may hold empty documents.
            warnings.filterwarnings("ignore", ".* (topics are empty|left out of the score)")
            first, second = (self._fit(n_topics, seed) for seed in self._seeds)
            both = self._scores(first, second), self._scores(second, first)
        return _Scores(*np.mean(both, axis=0).tolist())

    def _fit(self, n_topics: int, seed: int) -> LDA:
        lda = self.estimator(
            n_components=n_topics, max_iter=self._max_iter, n_init=1, random_state=seed
        )
        return lda.fit(self.corpus._replace(counts=self._train, sample=None))

    def _scores(self, lda: LDA, other: LDA) -> _Scores:
        word_topic = lda.model_.word_topic
        stable = consensus.Chains([other.model_.word_topic]).stability(word_topic) > 0
        duplicate = consensus.duplicates(word_topic)
        return _Scores(
            perplexity=lda.perplexity(self._test),
            coherence=float(np.nanmean(lda.coherence(self._train))),
            stability=stable.mean(),
            duplicates=duplicate.sum(),
            sound=(stable & ~duplicate).sum(),
        )
