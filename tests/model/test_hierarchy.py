"""The order of merges, against the likelihood computed from scratch."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.special import xlogy

from dask_gpulda import LDA, TopicModel, editing
from dask_gpulda.errors import InputError
from dask_gpulda.model import hierarchy


def model_of(counts):
    return TopicModel(sparse.csr_matrix(counts), np.full(counts.shape[1], 0.1), 0.01)


def log_likelihood(columns):
    return sum(xlogy(column, column / (column.sum() or 1)).sum() for column in columns)


def cost(nodes, first, second):
    a, b = nodes[first], nodes[second]
    most = -log_likelihood([np.array([a.sum(), b.sum()])])
    return (log_likelihood([a, b]) - log_likelihood([a + b])) / most**hierarchy._SIZE_POWER


@pytest.mark.parametrize("seed", range(3))
def test_each_merge_costs_least_and_heights_are_the_total_loss(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(0.3, 9, (40, 9)))
    merges = hierarchy.linkage(model_of(counts))
    assert is_valid_linkage(merges) and is_monotonic(merges)
    nodes, before = dict(enumerate(counts.T)), log_likelihood(counts.T)
    for step, (first, second, height, _) in enumerate(merges):
        assert (first, second) == min(combinations(nodes, 2), key=lambda pair: cost(nodes, *pair))
        nodes[9 + step] = nodes.pop(first) + nodes.pop(second)
        assert height == pytest.approx(before - log_likelihood(nodes.values()), abs=1e-6)


def test_topics_that_occur_together_are_merged_first():
    """No two of the four share a word, so only their documents say which belong together."""
    rng = np.random.default_rng(0)
    words = [rng.choice([[0, 3], [1, 2]][doc % 2], 20) for doc in range(80)]
    lda = LDA.from_topic_word(np.eye(4), None)
    lda = editing.with_baseline(lda, [np.bincount(own, minlength=4) for own in words])
    assert sorted(hierarchy.linkage(lda.model_)[:2, :2].tolist()) == [[0, 3], [1, 2]]


def test_twins_are_still_merged_first_when_words_keep_only_their_leading_topics(monkeypatch):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.repeat(rng.gamma(0.3, 90, (200, 6)), 2, axis=1))
    monkeypatch.setattr(hierarchy, "_MOST_PAIRS", 200 * 4**2)
    pairs = hierarchy.linkage(model_of(counts))[:6, :2]
    assert sorted(pairs.tolist()) == np.arange(12).reshape(6, 2).tolist()


def test_empty_topics_are_merged_at_no_loss():
    merges = hierarchy.linkage(model_of(np.array([[9, 0, 0, 0], [0, 0, 9, 0]])))
    assert is_valid_linkage(merges) and merges[:, 2].tolist() == [
        0,
        0,
        pytest.approx(18 * np.log(2)),
    ]


def test_the_work_is_not_cubic_where_all_topics_have_the_same_best_partner(monkeypatch):
    calls, mixing = [], hierarchy._mixing
    monkeypatch.setattr(hierarchy, "_mixing", lambda a, b: calls.append(b.size) or mixing(a, b))
    hierarchy.linkage(model_of(np.eye(200)))
    assert sum(calls) < 10 * 200**2


def test_one_topic_has_no_merge_and_too_many_are_refused():
    assert hierarchy.linkage(model_of(np.ones((3, 1)))).shape == (0, 4)
    with pytest.raises(InputError, match="at most 10,000 topics"):
        hierarchy.linkage(model_of(np.ones((1, 10_001))))
