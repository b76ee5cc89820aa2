"""Results for text that is in cuDF, or that is decoded there."""

import pandas as pd
import pytest

from dask_gpulda import LDA, read_corpus, write_shares
from tests.corpora import texts

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def table():
    columns = {"text": [*texts(9), "zebra"], "source": list("ab") * 5}
    return pd.DataFrame(columns, index=range(100, 110))


@pytest.fixture(scope="module")
def lda():
    return LDA(3, max_iter=30, random_state=0, device="cuda").fit(texts())


def test_cudf_gives_what_pandas_does(lda, table):
    import cudf

    there = cudf.from_pandas(table)
    top = lda.transform(there["text"], top=1, names=True)
    assert top["top_topic_1"].null_count == top["top_name_1"].null_count == 1
    assert top.index.to_pandas().equals(table.index)
    for ask in (
        lambda X: lda.shares_by(X["text"], X["source"]),
        lambda X: lda.typical_documents(X["text"], quote=True),
    ):
        pd.testing.assert_frame_equal(
            ask(there), ask(table), check_dtype=False, check_index_type=False
        )


def test_a_corpus_that_the_gpu_decodes_gives_pandas_frames(lda, table, tmp_path):
    table.to_parquet(tmp_path / "in.parquet", index=False)
    corpus = read_corpus(tmp_path / "in.parquet", keep=["source"])
    shares = lda.transform(corpus)
    pd.testing.assert_frame_equal(
        shares.compute(), lda.transform(table["text"]).reset_index(drop=True)
    )
    write_shares(shares, tmp_path / "out.parquet", columns=corpus.columns)
    assert pd.read_parquet(tmp_path / "out.parquet")["top_topic"].isna().sum() == 1
    assert lda.shares_by(corpus, "source")["documents"].tolist() == [5, 4]
