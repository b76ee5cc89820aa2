"""The benchmarks' own measure of quality."""

import numpy as np
import pytest

from benchmarks import heldout
from dask_gpulda import LDA
from tests.corpora import planted


def test_even_topics_have_the_perplexity_of_the_vocabulary_and_fitted_ones_less():
    split = heldout.split(planted())
    assert split.train.sum() + split.observed.sum() + split.hidden.sum() == planted().sum()
    assert split.perplexity(np.ones((3, 48))) == pytest.approx(48)
    lda = LDA(4, max_iter=50, random_state=0).fit(split.train)
    assert split.perplexity(lda, 0.1) == pytest.approx(split.perplexity(lda.components_, 0.1))
    assert 12 < split.perplexity(lda, 0.1) < 18
