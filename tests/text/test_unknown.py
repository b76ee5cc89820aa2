"""The tokens that a vocabulary lacks, by document."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_gpulda import default_vectorizer
from dask_gpulda.base import sample


@pytest.mark.parametrize("options", [{}, {"ngram_range": (1, 2)}, {"binary": True}])
def test_a_fits_sample_has_the_new_tokens_that_scoring_finds(device, options, monkeypatch):
    monkeypatch.setattr(sample, "_MOST", 50)
    texts = [f"the news of oil{i % 9}, gas{i % 7} " + f"rare{i} " * (i % 4) for i in range(200)]
    texts[::10] = [None] * 20
    vectorizer = default_vectorizer(min_df=5, max_df=0.5, device=device, **options)
    for X in (texts, dd.from_pandas(pd.Series(texts), npartitions=7)):
        rows, unknown = vectorizer.fit_corpus(X).sample
        assert np.array_equal(rows // 4, np.arange(50))
        _, found = vectorizer.count_with_unknown(texts, device)
        assert np.array_equal(unknown, found.by_document[rows])
        assert found.by_term["tokens"].to_numpy().sum() == found.by_document.sum()
    if not options:
        assert np.array_equal(unknown, rows % 4 * (rows % 10 > 0))
