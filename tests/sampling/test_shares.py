"""The passes before and after inference, on both devices."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import to_host


@pytest.mark.parametrize(("n_topics", "top"), [(1, 1), (7, 7), (130, 3)])
def test_the_largest_shares_come_in_order_and_ties_go_to_the_first_topic(device, n_topics, top):
    shares = np.random.default_rng(0).integers(0, 20, (11, n_topics)).astype(np.float32) / 20
    values, topics = map(to_host, twin(device).infer.largest(twin(device).xp.asarray(shares), top))
    expected = [sorted(range(n_topics), key=lambda k: (-row[k], k))[:top] for row in shares]
    assert topics.tolist() == expected
    assert np.array_equal(values, np.take_along_axis(shares, topics, 1))


@pytest.mark.parametrize("words", [[0, 1, 2, 3], [1, 3], []])
def test_word_probs_are_the_smoothed_counts_of_the_words_asked_for(device, words):
    counts = np.random.default_rng(0).poisson(0.7, (4, 37)).astype(np.int32)
    totals, beta = np.arange(10, 47, dtype=np.float32), np.float32(0.1)
    rows = sparse.csr_matrix(counts), np.array(words, np.int64)
    probs = to_host(twin(device).infer.word_probs(*rows, totals, beta))
    assert np.array_equal(probs[:, :37], (counts[words].astype(np.float32) + beta) / totals)
    assert not probs[:, 37:].any()
