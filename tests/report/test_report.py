"""What the page carries. The tests in a browser check what it does with that."""

import itertools
import re

import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from dask_gpulda import LDA, editing, inspection, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import timelines
from dask_gpulda.model.identity import identity
from dask_gpulda.report import periods, topic_map
from dask_gpulda.report.page import render_summary
from dask_gpulda.report.words import largest_in_rows
from tests.report.pages import data_of, model_of, text_of


def test_the_page_has_the_models_own_topics_and_figures(model_on_device, texts, tmp_path):
    lda = model_on_device
    page = lda.report(tmp_path / "report.html", texts)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    data = data_of(page)
    topics = data["topics"]
    assert [[data["words"][w] for w in t["words"][:8]] for t in topics] == lda.top_words(8)
    np.testing.assert_allclose([t["share"] for t in topics], lda.topic_shares(), rtol=1e-5)
    np.testing.assert_allclose(data["coherence"], lda.coherence(texts), rtol=1e-5)
    assert data["curve"] == [[entry["sweep"], entry["log_likelihood"]] for entry in lda.history_]
    assert data["identity"] == identity(lda.model_)
    assert data["tree"] == editing.hierarchy(lda)[:, :2].tolist()
    shares = lda.transform(texts)
    for topic, quotes in enumerate(data["documents"]):
        assert text_of(quotes[0]) == texts[quotes[0]["row"]] and quotes[0]["share"] > 0.9
        for quote in quotes:
            assert text_of(quote).strip("…") in texts[quote["row"]]
            assert quote["share"] == pytest.approx(shares[quote["row"], topic], abs=1e-3)


def test_groups_and_dates_reach_the_page_as_inspection_finds_them(model_on_device, texts):
    lda = model_on_device
    news = pd.DataFrame({"text": texts[:240], "desk": ["space", "sport", None] * 80})
    news["day"] = pd.date_range("2024-01-01 23:30", periods=240, tz="Asia/Tokyo")
    news["text"] = news["text"].sort_values(key=lambda text: text.index % 4).to_numpy()
    data = data_of(lda.report(X=news.text, groups=news.desk, dates=news.day))
    assert data["groups"]["labels"] == ["space", "sport", "(none)"]
    assert data["dates"]["labels"][:2] == ["2024-01", "2024-02"]
    for by, column in [("groups", news.desk), ("dates", news.day)]:
        expected = inspection.prevalence(lda, news.text, column).query("topic == 1")
        assert data[by]["documents"] == expected["documents"].tolist()
        for key, name in [("shares", "share"), ("low", "low"), ("high", "high")]:
            np.testing.assert_allclose(data[by][key][1], expected[name], rtol=1e-3)
    trends = inspection.trends(lda, news.text, news.day)
    assert data["trends"]["order"] == trends["topic"].tolist()
    rose = data["trends"]["order"][0]
    assert data["trends"]["clear"][rose] and lda.top_words(1)[rose] == ["court"]
    assert data["spans"]["labels"] == [
        *["2024-01 to 2024-02", "2024-03 to 2024-04", "2024-05 to 2024-06", "2024-07", "2024-08"]
    ]
    assert any(data["spans"]["words"][rose])
    with pytest.raises(InputError, match="spelling"):
        lda.report(spelling="shell")


@pytest.mark.parametrize("dates", [[None], ["2024-01-01"], [7], ["NA", "2024-01-01"]])
def test_dates_that_show_no_trend_do_not_stop_a_report(model, texts, dates):
    data = data_of(model.report(X=texts[:20], dates=dates * (20 // len(dates))))
    assert data["trends"] is None and (data["dates"] is None) == (dates == [None])


def test_an_edited_models_report_leaves_dropped_topics_out(model, texts):
    (junk,) = [topic for topic, words in enumerate(model.top_words(1)) if words == ["orbit"]]
    edited = editing.drop(model, [junk])
    data = data_of(edited.report(X=texts, groups=np.arange(242) % 2, dates=np.arange(242)))
    assert len(data["topics"]) == len(data["documents"]) == len(data["trends"]["order"]) == 3
    np.testing.assert_allclose(np.sum(data["groups"]["shares"], axis=0), 1, atol=1e-3)
    parts = [part for quotes in data["documents"] for quote in quotes for part in quote["parts"]]
    assert {part[1] for part in parts if isinstance(part, list)} == {0, 1, 2}
    assert not any(part[0] == "orbit" for part in parts)


def series(texts):
    return pd.Series(texts, index=np.arange(len(texts))[::-1])


FORMS = {
    "series": series,
    "array": np.array,
    "frame": lambda texts: series(texts).to_frame("text"),
    "bag": lambda texts: dask.bag.from_sequence(texts, npartitions=3),
    "generator": lambda texts: (text for text in texts),
    "token lists": lambda texts: [text.split() for text in texts],
    "dask": lambda texts: dd.from_pandas(series(texts), npartitions=9, sort=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_corpus_gives_the_same_documents(model, texts, form):
    expected = data_of(model.report(X=texts))["documents"]
    if form in ("series", "frame", "dask"):
        for document in itertools.chain(*expected):
            document["label"] = str(series(texts).index[document["row"]])
    with dask.config.set(scheduler="synchronous"):  # a Bag would start processes
        assert data_of(model.report(X=FORMS[form](texts)))["documents"] == expected


def test_frames_as_output_do_not_change_the_page(model, texts):
    with sklearn.config_context(transform_output="pandas"):
        page = model.report(X=FORMS["dask"](texts))
    assert page == model.report(X=series(texts))


def test_files_on_a_cluster_give_the_same_page(model, texts, client, tmp_path):
    for number, part in enumerate([texts[:50], texts[50:]]):
        pd.DataFrame({"text": part}).to_parquet(tmp_path / f"{number}.parquet")
    assert model.report(X=read_corpus(tmp_path)) == model.report(X=texts)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
def test_corpora_on_the_gpu_give_the_same_documents(model_on_device, texts, counts):
    import cudf
    import cupyx.scipy.sparse
    import dask_cudf

    def documents(corpus):
        return data_of(model_on_device.report(X=corpus))["documents"]

    assert documents(cudf.Series(texts)) == documents(texts)
    assert documents(dask_cudf.from_cudf(cudf.Series(texts), npartitions=3)) == documents(texts)
    assert documents(cupyx.scipy.sparse.csr_matrix(counts.astype("float32"))) == documents(counts)


@pytest.mark.parametrize(
    ("first", "last", "n_documents", "period"),
    [
        ("2024-01-01", "2024-01-09", 9, "day"),
        ("2024-01-01", "2024-03-30", 3000, "day"),
        ("2024-01-01", "2024-03-30", 300, "week"),
        ("2024-01-01", "2026-06-30", 9000, "month"),
        ("1790-01-01", "2020-01-01", 9000, "decade"),
    ],
)
def test_periods_are_neither_too_many_nor_too_thin(first, last, n_documents, period):
    dates = pd.date_range(first, last, n_documents).to_frame()
    assert periods.for_chart(timelines.timeline(dates)).period == period


def test_numbers_as_dates_leave_the_page_small(model, texts):
    for numbers in [np.linspace(2000, 2024, 242), np.linspace(0, 1, 242)]:
        assert 6 <= len(data_of(model.report(X=texts, dates=numbers))["dates"]["labels"]) <= 120


def test_the_page_shows_the_largest_groups_and_counts_the_rest(model, texts):
    groups = [*np.arange(1190.0), *[7.5] * 4, *[np.nan] * 6]
    html = model.report(X=texts[:240] * 5, groups=groups)
    shown = data_of(html)["groups"]
    assert dict(zip(shown["labels"], shown["documents"], strict=True)) == {
        **dict.fromkeys(map(str, range(48)), 1),
        "7.5": 4,
        "(none)": 6,
    }
    assert "leaves out 1,142 more" in html


def test_a_failed_report_leaves_the_old_one(model, tmp_path):
    page = model.report(tmp_path / "report.html")
    with pytest.raises(InputError):
        model.report(tmp_path / "report.html", np.ones((2, 3)))
    assert [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()] == [page]


@pytest.mark.parametrize(("n_topics", "n_words"), [(1, 1), (2, 2), (7, 2)])
def test_tiny_models_have_a_report(n_topics, n_words):
    counts = np.ones((2, n_words), dtype=int)
    lda = LDA(n_topics, max_iter=2, device="cpu", random_state=0).fit(counts)
    assert len(data_of(lda.report(X=counts))["topics"]) == n_topics


@pytest.mark.parametrize("n_topics", [48, 400])
def test_the_map_keeps_alike_topics_together_and_circles_apart(n_topics):
    rng = np.random.default_rng(0)
    family = np.arange(n_topics) % 4
    own_words = family[:, None] == np.arange(120) % 4
    profile = topic_map.profiles(sparse.csr_matrix(rng.poisson(3, own_words.shape) * own_words))
    shares = rng.dirichlet(np.full(n_topics, 4))
    circles = topic_map.circles(topic_map.embedded(profile, shares), shares)
    centres, radii = circles[:, :2], circles[:, 2]
    gaps = squareform(pdist(centres)) - radii - radii[:, None] + np.eye(n_topics) * 9
    assert gaps.min() >= 0
    assert (np.abs(centres - 0.5) + radii[:, None]).max() == pytest.approx(0.5)
    np.testing.assert_allclose(radii**2 / (radii**2).sum(), shares, atol=1e-3)
    assert np.mean(family[gaps.argmin(axis=1)] == family) > 0.8
    for topic, similar in enumerate(topic_map.similar_topics(profile, n_topics // 3)):
        assert sorted([topic, *dict(similar)]) == np.flatnonzero(family == family[topic]).tolist()


@pytest.mark.parametrize("n", [1, 3, 9])
def test_the_largest_entries_of_rows_are_those_of_a_stable_sort(n):
    counts = np.random.default_rng(0).poisson(np.linspace(0, 2, 50)[:, None], (50, 8)) / 3
    ranks = np.argsort(-counts, axis=1, kind="stable").argsort(axis=1)
    kept = largest_in_rows(sparse.csr_matrix(counts), n)
    np.testing.assert_array_equal(kept.toarray(), counts * (ranks < n))


def test_a_notebook_shows_the_topics_of_a_fitted_model(model):
    shown = model._repr_mimebundle_()["text/html"]
    for words in model.top_words(8):
        assert ", ".join(words) in shown
        assert ", ".join(words) in model._repr_html_()
    assert "gpulda-summary" not in LDA()._repr_html_()
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def test_the_summary_does_not_build_the_dense_topics(counts):
    lda = LDA(2, max_iter=1, device="cpu").fit(counts)
    lda._repr_mimebundle_()
    assert "components_" not in vars(lda)


def test_the_summary_is_short_and_escapes_words_and_names():
    model = model_of([{"<b>&": 1}] * 500, given_names={0: "<b>Oil"})
    summary = render_summary("<b>", model, n_sweeps=1)
    assert summary.count("&lt;b&gt;&amp;") == 12
    assert "&lt;b&gt;Oil" in summary
    assert "<b>" not in summary


def test_the_summary_says_that_a_topic_without_tokens_is_empty():
    summary = render_summary("", model_of([{"anchor": 0}, {"tide": 4}]), n_sweeps=1)
    assert "1 is empty" in summary
    assert re.findall(r"<td style[^>]*>(.*)</td>", summary) == ["tide", "(empty)"]
