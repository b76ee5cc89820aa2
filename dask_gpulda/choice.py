"""Chooses the number of topics, by how many of a fit's topics come back under another seed.

With too few topics, chains merge subjects in different ways. With too many, the spare topics hold
noise or copy another. Perplexity cannot tell: on real text it falls long after topics have stopped
making sense, and spare topics help a chain to find the true ones.

On real text no measure has a peak that stands out from its noise. But the share of sound topics
falls steadily with their number, so the place where it passes a level is well defined.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from dask_gpulda.base import client, graphs, steps
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.effort import chain_seed
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import fitting, inputs
from dask_gpulda.estimator.checks import MOST_TOPICS, whole
from dask_gpulda.estimator.seeds import fewest_topics
from dask_gpulda.lda import LDA
from dask_gpulda.sampling import consensus

#: One document in this many is held out.
_HELD_OUT = 10

#: Each number is fitted by so many chains of so many sweeps, and the first few are also scored.
_CHAINS, _SWEEPS, _SCORED = 4, 100, 2

#: A number is trusted if this share of its topics is sound, on a curve that is smoothed over so
#: many doublings. A sharp peak may stand above the curve by `_PEAK`, and still count.
_TRUSTED, _SMOOTHING, _PEAK = 2 / 3, 0.6, 0.1

#: A number is not trusted if its perplexity is this much above a smaller number's. Where subjects
#: have few words, the splinters of one resemble another seed's by chance, and so pass for sound.
_MOST_LOSS = 0.05

#: A number is as good as another if it falls short by no more than this.
_AS_GOOD = 0.95

#: The search doubles the topics while they are trusted or perplexity falls by this fraction.
_LEAST_GAIN, _MOST_SEARCHED = 0.005, 4096
#: It also ends at this many times a good choice, but not below so many topics: a corpus of many
#: subjects may have a few broad topics that are sound, and then nothing sound for a long way.
_BEYOND, _FEWEST_SEARCHED = 4, 256
#: It then tries those of these numbers, four in a doubling, that are within a ratio of the choice.
_GRID, _NEAR = sorted({round(2 ** (step / 4)) for step in range(4, 49)}), 1.5


class Choice(NamedTuple):
    """What `choose_topics` found.

    Attributes
    ----------
    table : DataFrame
        A row for each number of `topics` that was tried, each figure a mean over short chains:
        held-out `perplexity`; NPMI `coherence`; `stability`, the share of the topics that another
        chain found too; `duplicates`, the topics that repeat another; `sound`, those that are
        stable and no duplicate; whether it is `chosen`; and whether it is `in_range`.
    best : LDA
        A fit of all the documents, with the chosen number of topics.
    """

    table: pd.DataFrame
    best: LDA

    @property
    def range(self) -> tuple[int, int]:
        """The chosen number, and the largest that the evidence does not tell from it."""
        numbers = self.table.index[self.table["in_range"]]
        return int(numbers.min()), int(numbers.max())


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
    """Fit several numbers of topics, and choose the most of which two in three come back.

    Of numbers that have as many such topics, the smallest is chosen. Text is tokenised once.
    A warning says so if the choice is the least or the greatest tried.

    Parameters
    ----------
    X, vocabulary : as for `LDA.fit`
    candidates : sequence of int, optional
        The numbers of topics to try. None searches from 2 to 4,096.
    callbacks : sequence, optional
        Set on every fit.
    **lda_parameters
        Any of `LDA`'s but `n_components`. Each number is tried by four chains of 100 sweeps.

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
    fits = _Contenders(lda, X, vocabulary, callbacks)
    if numbers is None:
        fewest = max(2, fewest_topics(lda.seed_words))
        scores = _searched(fits.score, fewest)
    else:
        scores = {number: fits.score(number) for number in numbers}
    chosen = _chosen(scores)
    _warn_of_doubts(scores, chosen)
    table = pd.DataFrame(scores.values(), index=pd.Index(scores, name="topics")).sort_index()
    table["chosen"] = table.index == chosen
    table["in_range"] = (table.index >= chosen) & (table.index <= _range_end(scores, chosen))
    return Choice(table, fits.estimator(n_components=chosen).fit(fits.corpus))


def _checked(candidates: Any) -> list[int]:
    is_sequence = isinstance(candidates, Iterable) and not isinstance(candidates, str)
    if not (numbers := list(candidates) if is_sequence else []):
        raise InputError(
            f"candidates must be numbers of topics, such as [20, 50], not {candidates!r}"
        )
    return sorted({whole("a candidate", number, 1, MOST_TOPICS) for number in numbers})


def _smoothed(values: dict[int, float]) -> dict[int, float]:
    """Each number's value on a straight line through its neighbours', by the logarithm."""
    places, heights = np.log2(list(values)), list(values.values())

    def at(place: float) -> float:
        weights = np.exp(-(((places - place) / _SMOOTHING) ** 2) / 4)
        terms = np.stack([weights, weights * (places - place)], axis=1)
        return float(np.linalg.lstsq(terms, weights * heights, rcond=None)[0][0])

    return dict(zip(values, map(at, places), strict=True))


def _sound_shares(scores: dict[int, _Scores]) -> dict[int, float]:
    """The share of sound topics at each number that does not overfit."""
    shares = {number: score.sound / number for number, score in scores.items()}
    curve = _smoothed(shares)
    return {
        number: max(curve[number], shares[number] - _PEAK)
        for number in sorted(scores)
        if scores[number].perplexity
        <= (1 + _MOST_LOSS) * min(scores[n].perplexity for n in scores if n <= number)
    }


def _trusted(scores: dict[int, _Scores]) -> list[int]:
    return [number for number, share in _sound_shares(scores).items() if share >= _TRUSTED]


def _chosen(scores: dict[int, _Scores]) -> int:
    if not (trusted := _trusted(scores)):
        shares = _sound_shares(scores)
        return max(shares, key=shares.__getitem__)
    most = max(scores[number].sound for number in trusted)
    return next(number for number in trusted if scores[number].sound >= _AS_GOOD * most)


def _range_end(scores: dict[int, _Scores], chosen: int) -> int:
    """The largest number whose sound topics outnumber its others by as many as the choice's."""
    margins = {n: (2 * share - 1) * n for n, share in _sound_shares(scores).items()}
    least = max(_AS_GOOD * margins[chosen], 0)
    return max([chosen, *(number for number, margin in margins.items() if margin > least)])


def _searched(score: Callable[[int], _Scores], fewest: int) -> dict[int, _Scores]:
    scores, last = {fewest: score(fewest)}, fewest
    while (number := 2 ** last.bit_length()) <= _MOST_SEARCHED:
        scores[number] = score(number)
        trusted = _trusted(scores)
        far_beyond = trusted and number >= max(_BEYOND * trusted[-1], _FEWEST_SEARCHED)
        gains = scores[number].perplexity <= (1 - _LEAST_GAIN) * scores[last].perplexity
        if far_beyond or not (gains or number in trusted):
            break
        last = number
    while True:
        best = _chosen(scores)
        near = (n for n in _GRID if n > fewest and abs(math.log(n / best)) <= math.log(_NEAR))
        if not (untried := [number for number in near if number not in scores]):
            return scores
        scores |= {number: score(number) for number in untried}


def _warn_of_doubts(scores: dict[int, _Scores], chosen: int) -> None:
    if not _trusted(scores):
        warnings.warn(
            f"at no number tried, from {min(scores)} to {max(scores)}, did two in three topics "
            f"come back under another seed, so the choice of {chosen} means little; try other "
            "candidates",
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


class _Contenders:
    """Fits of one corpus, which is counted once."""

    def __init__(
        self, lda: LDA, X: Any, vocabulary: fitting.Words, callbacks: Sequence[Any]
    ) -> None:
        job = fitting.make_job(lda)
        self._parameters, self._callbacks = lda.get_params(deep=False), callbacks
        # Unset seeds would not do: all chains of a number would resume one checkpoint.
        self._seeds = [chain_seed(job.seed or 0, chain) for chain in range(_CHAINS)]
        self._max_iter = min(job.sweeps.max_iter, _SWEEPS)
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
            # Candidates are meant to overshoot, and a corpus may hold empty documents.
            warnings.filterwarnings("ignore", ".* (topics are empty|left out of the score)")
            fits = [self._fit(n_topics, seed) for seed in self._seeds]
            perplexity = np.mean([lda.perplexity(self._test) for lda in fits[:_SCORED]])
            coherence = np.nanmean([lda.coherence(self._train) for lda in fits[:_SCORED]])
        topics = [consensus.strong_words(lda.model_.word_topic) for lda in fits]
        chains = consensus.Chains(topics)
        # Each chain finds its own topics, which is no evidence.
        found = np.array([chains.stability(own) for own in topics]) * _CHAINS
        stable = (found - 1).clip(min=0) / (_CHAINS - 1)
        duplicate = np.array([consensus.duplicates(own) for own in topics])
        return _Scores(
            perplexity=float(perplexity),
            coherence=float(coherence),
            stability=stable.mean(),
            duplicates=duplicate.sum() / _CHAINS,
            sound=stable[~duplicate].sum() / _CHAINS,
        )

    def _fit(self, n_topics: int, seed: int) -> LDA:
        lda = self.estimator(
            n_components=n_topics, max_iter=self._max_iter, n_init=1, random_state=seed
        )
        return lda.fit(self.corpus._replace(counts=self._train, sample=None))
