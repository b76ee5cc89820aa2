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

from dask_gpulda import LDA, default_vectorizer, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import timelines
from dask_gpulda.report import quoted, render_summary, topic_map, trends
from dask_gpulda.report.passages import Marker
from dask_gpulda.report.words import largest_in_rows
from tests.report.pages import data_of, model_of, page_of, ranked, shares_by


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
    shares = lda.transform(texts)
    for topic, documents in enumerate(data["documents"]):
        assert len(documents) == 3
        for row, share, text, _ in documents:
            assert text == texts[int(row)]
            assert share == pytest.approx(shares[int(row), topic], abs=1e-4)
            assert share > 0.9


def test_columns_of_groups_and_dates_reach_the_page(model, texts):
    news = pd.DataFrame({"text": texts[:240], "desk": ["space", "sport", None] * 80})
    news["day"] = pd.date_range("2024-01-01 23:30", periods=240, tz="Asia/Tokyo")
    data = data_of(model.report(X=news.text, groups=news.desk, dates=news.day))
    shares = model.transform(news.text)
    assert data["groups"]["labels"] == ["space", "sport", "(none)"]
    assert data["dates"]["labels"][:2] == ["2024-01", "2024-02"]
    for by, second in [("groups", shares[1::3]), ("dates", shares[31:60])]:
        shown = [topic[1] for topic in data[by]["shares"]]
        np.testing.assert_allclose(shown, second.mean(axis=0), atol=1e-5)
    with pytest.raises(InputError, match="spelling"):
        model.report(spelling="shell")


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
            document[0] = str(series(texts).index[int(document[0])])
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


def test_a_document_of_counts_shows_its_commonest_words():
    counts, words = sparse.csr_matrix([[1, 0, 0], [2, 0, 5]]), np.array(["a", "b", "c"])
    for corpus in (counts, counts.toarray(), counts.toarray().tolist()):
        assert quoted(corpus, np.array([1]), words) == ["c ×5, a ×2"]


def test_a_long_document_is_cut_between_words_if_it_has_any():
    texts = quoted(["  lengthy \n\n words " * 999, "語" * 99_999], np.arange(2), None)
    assert list(map(len, texts)) == [10_001] * 2
    spaced, unspaced = (Marker().passage(text, ["absent"]) for text in texts)
    assert re.fullmatch("(lengthy words ){20,25}lengthy( words)?…", *spaced)
    assert unspaced == ["語" * 360 + "…"]


def test_the_passage_is_that_with_most_of_the_topics_words():
    filler = "Nothing of note is said here. " * 30
    text = f"Tide, tide, tide and tide. {filler}The ferry waits for the tide. {filler}"
    parts = Marker().passage(text, ["tide", "ferry"])
    assert parts[1::2] == ["ferry", "tide"]
    assert re.fullmatch("…Nothing.*…", "".join(parts))
    assert "".join(parts).strip("…") in text


@pytest.mark.parametrize(
    ("text", "words", "marked"),
    [
        ("Art, a part of artists' art", ["art"], ["Art", "art"]),
        (
            "ﬁne Straße ＮＡＳＡ ca\u00adfe\u0301",
            ["fine", "nasa", "café"],
            ["ﬁne", "ＮＡＳＡ", "ca\u00adfe\u0301"],
        ),
        ("schön schon café", ["schon", "cafe"], ["schon"]),
        ("ΟΔΟΣ İzmir", ["οδος", "izmir"], ["ΟΔΟΣ", "İzmir"]),
        ("NASAのｶﾞｽ会社", ["nasa", "ガス", "会社"], ["NASA", "ｶﾞｽ会社"]),
        ("the Bank of England's mice", ["bank of england", "mouse"], ["Bank of England", "mice"]),
    ],
)
def test_words_are_marked_as_the_text_spells_them(text, words, marked):
    marker = Marker(default_vectorizer().build_preprocessor(), [("mice", "mouse")])
    parts = marker.passage(text, words)
    assert "".join(parts) == text
    assert parts[1::2] == marked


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
    assert trends.shown(timelines.timeline(dates)).period == period


def test_numbers_as_dates_leave_the_page_small(model, texts):
    for numbers in [np.linspace(2000, 2024, 242), np.linspace(0, 1, 242)]:
        assert 6 <= len(data_of(model.report(X=texts, dates=numbers))["dates"]["labels"]) <= 120


def test_years_may_be_numbers_and_the_page_names_the_groups_that_it_leaves_out():
    frame = shares_by([*np.arange(1960.0, 2020), np.nan], np.arange(61), np.ones((61, 1)))
    html = page_of(model_of(ranked("a")), by_group=frame, by_date=frame)
    data = data_of(html)
    assert data["dates"]["labels"] == [str(year) for year in range(1961, 2020)]
    assert data["groups"]["labels"] == [*map(str, range(1971, 2020)), "(none)"]
    assert "leaves out 10 more" in html


def test_documents_without_words_are_never_typical(model):
    documents = data_of(model.report(X=[None, "", "orbit moon"]))["documents"]
    assert [[row for row, *_ in topic] for topic in documents] == [["2"]] * 4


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
    circles = topic_map.circles(profile, shares)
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
