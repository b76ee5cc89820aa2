"""Typical and similar documents, and shares by group."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.model import inference

TOPICS = [f"topic_{topic}" for topic in range(4)]


def partitioned(table, n_partitions=5):
    return dd.from_pandas(table, npartitions=n_partitions, sort=False)


@pytest.fixture
def news(texts):
    """With labels for an index, a source that may be missing, and a date every day."""
    columns = {
        "text": texts,
        "source": [["wire", "blog", None][row % 3] for row in range(len(texts))],
        "date": pd.date_range("2024-01-01 23:30", periods=len(texts), tz="America/New_York"),
    }
    return pd.DataFrame(columns, index=[f"id{row}" for row in range(len(texts))])


def test_typical_documents_are_the_best_by_share_and_length(model_on_device, texts):
    lda = model_on_device
    found = lda.typical_documents(texts, n=4, quote=True)
    assert list(found) == ["topic", "rank", "document", "share", "name", "row", "text"]
    shares, lengths = lda.transform(texts), np.array([len(text.split()) for text in texts])
    best = np.argsort(-shares * (lengths / (lengths + 25))[:, None], axis=0)[:4].T
    assert found["document"].tolist() == best.ravel().tolist()
    assert found["rank"].tolist() == [0, 1, 2, 3] * 4
    assert found["share"].tolist() == shares[found["row"], found["topic"]].tolist()
    assert found["text"].tolist() == [texts[row] for row in found["row"]]
    assert found["name"].tolist() == np.repeat(lda.topic_names_, 4).tolist()


def test_copies_partitions_and_slices_change_no_ranking(model_on_device, news, monkeypatch):
    lda, once = model_on_device, news["text"]
    typical, similar = lda.typical_documents(once), lda.similar_documents("moon orbit goal", once)
    assert typical["document"].tolist() == [f"id{row}" for row in typical["row"]]
    monkeypatch.setattr(inference, "_MOST_ENTRIES", 64 * 100)
    thrice = pd.concat([once, once.str.upper(), once + " "])
    for X in (thrice, partitioned(thrice, 11)):
        pd.testing.assert_frame_equal(lda.typical_documents(X), typical, check_dtype=False)
        found = lda.similar_documents("moon orbit goal", X)
        pd.testing.assert_frame_equal(found, similar, check_dtype=False)


def test_a_long_document_is_more_typical_than_a_tiny_pure_one():
    lda = LDA.from_topic_word([[1, 0], [0, 1]], None, doc_topic_prior=0.01)
    found = lda.typical_documents([[0, 0], [2, 0], [0, 50], [90, 10], [60, 40]], n=3)
    assert found.groupby("topic")["document"].agg(list).tolist() == [[3, 4, 1], [2, 4, 3]]


def test_similar_documents_are_ranked_by_their_shares(model, texts, counts):
    shares = model.transform(texts)
    expected = np.sqrt(shares[:-2] * shares[7]).sum(axis=1)
    for query, X in [(texts[7], texts), (texts[7].split(), texts), (counts[7], counts)]:
        found = model.similar_documents(query, X, n=1000)
        assert found["rank"].tolist() == list(range(len(found)))
        np.testing.assert_allclose(found["similarity"], expected[found["document"]], rtol=1e-6)
        assert found["similarity"].is_monotonic_decreasing
        assert found["similarity"][found["document"] == 7].item() == pytest.approx(1)
    with pytest.raises(InputError, match="no word that the model knows"):
        model.similar_documents("zeppelin", texts)


def test_groups_get_mean_shares_and_count_documents_without_a_topic(model_on_device, news):
    found = model_on_device.shares_by(news["text"], news["source"])
    assert found.index.name == "source" and found.index[:2].tolist() == ["blog", "wire"]
    assert found["documents"].tolist() == [80, 80, 80]
    assert found["without_topic"].tolist() == [1, 1, 0]
    known = news[:-2]
    means = model_on_device.transform(known["text"]).groupby(known["source"], dropna=False).mean()
    np.testing.assert_allclose(found[TOPICS], means, atol=1e-6)


def test_every_form_of_groups_gives_the_same_bits(model, news, client, tmp_path):
    text, source = news["text"], news["source"]
    expected = model.shares_by(text, source).to_numpy()
    partitioned(news).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    for X, groups in [
        (text.tolist(), source.tolist()),
        (text, source.astype("category")),
        (partitioned(text), source.to_numpy()),
        (text, partitioned(source)),
        (stored["text"], stored["source"]),
        (read_corpus(tmp_path, text_column="text", keep=["source"]), "source"),
    ]:
        np.testing.assert_array_equal(model.shares_by(X, groups).to_numpy(), expected)


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        (None, {}),
        ("%Y-%m-%dT%H:%M:%S%z", {"period": "month"}),
        ("%Y%m%d", {"period": "month"}),
        ("%d-%b-%Y %H:%M", {"period": "month"}),
        ("%a, %d %b %Y %H:%M:%S %z", {"period": "month"}),
        ("%d/%m/%Y", {"date_format": "%d/%m/%Y"}),
    ],
)
def test_dates_fall_in_the_months_of_their_writers_calendar(model, news, spelling, options):
    news = news[:62]
    dates = news["date"].dt.strftime(spelling) if spelling else news["date"]
    found = model.shares_by(news["text"], dates.where(news.index != "id0"), **options)
    assert found.index[:3].astype(str).tolist() == ["2024-01", "2024-02", "2024-03"]
    assert found["documents"].tolist() == [30, 29, 2, 1]


def test_pythons_own_dates_are_grouped_by_month_too(model, news):
    dates = news["date"].dt.date.where(news.index != "id0", None)
    found = model.shares_by(partitioned(news["text"]), dates.tolist())
    assert found["documents"].tolist() == [30, 29, 31, 30, 31, 30, 31, 27, 1]


def test_several_columns_give_a_row_for_each_combination(model, news):
    lazy = partitioned(news.dropna())
    found = model.shares_by(lazy["text"], lazy[["date", "source"]], period="year", names=True)
    assert found.index.tolist() == [(pd.Period("2024"), "blog"), (pd.Period("2024"), "wire")]
    assert list(found)[2:] == model.topic_names_


def test_groups_that_may_not_be_the_documents_own_are_refused(model, news):
    text, source = news["text"], news["source"]
    for X, groups, options, message in [
        (text, source[:5], {}, "242 documents meet groups for 5"),
        (partitioned(text), source[:5], {}, "242 documents, but groups for 5"),
        (partitioned(text), partitioned(source, 2), {}, "5 partitions and their groups 2"),
        (text, source[::-1], {}, "two orders"),
        (text, [source, source], {}, "as one frame"),
        (text, "source", {}, "keep="),
        (text, ["01/02/2024"] * 242, {"period": "day"}, "not clear; give the date_format"),
        (text, ["2024-13-01"] * 242, {"period": "day"}, "is not a date"),
        (text, source, {"period": "moon"}, "period must be one of"),
        (text[:0], source[:0], {}, "no documents"),
    ]:
        with pytest.raises(InputError, match=message):
            model.shares_by(X, groups, **options)
