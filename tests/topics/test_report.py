"""What the page carries. test_browser.py checks what it does with that."""

import json
import re

import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from dask_gpulda import LDA, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.report import render_summary, topic_map
from dask_gpulda.report.excerpts import excerpts


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def test_the_page_has_the_models_own_topics_and_figures(model_on_device, texts, tmp_path):
    lda = model_on_device
    page = lda.report(tmp_path / "report.html", texts)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page
    data = data_of(page)
    topics = data["topics"]
    assert [[data["words"][w] for w in t["words"][:8]] for t in topics] == lda.top_words(8)
    np.testing.assert_allclose([t["share"] for t in topics], lda.topic_shares())
    np.testing.assert_allclose(data["coherence"], lda.coherence(texts), rtol=1e-5)
    assert data["curve"] == [[entry["sweep"], entry["log_likelihood"]] for entry in lda.history_]
    shares = lda.transform(texts)
    for topic, documents in enumerate(data["documents"]):
        assert len(documents) == 3
        for row, share, text in documents:
            assert text == texts[row]
            assert share == pytest.approx(shares[row, topic], abs=1e-4)
            assert share > 0.9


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
    with dask.config.set(scheduler="synchronous"):  # a Bag would start processes
        assert data_of(model.report(X=FORMS[form](texts)))["documents"] == expected


def test_frames_as_output_do_not_change_the_page(model, texts):
    with sklearn.config_context(transform_output="pandas"):
        page = model.report(X=FORMS["dask"](texts))
    assert page == model.report(X=texts)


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
        assert excerpts(corpus, counts, np.array([1]), words) == {1: "c ×5, a ×2"}


def test_a_long_document_is_cut_between_words_if_it_has_any():
    found = excerpts(["  lengthy \n\n words " * 999, "語" * 999], None, np.arange(2), None)
    assert re.fullmatch("(lengthy words ){20,25}lengthy( words)?…", found[0])
    assert found[1] == "語" * 360 + "…"


def test_documents_without_words_are_never_typical(model):
    documents = data_of(model.report(X=[None, "", "orbit moon"]))["documents"]
    assert [[row for row, _, _ in topic] for topic in documents] == [[2]] * 4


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


def test_the_map_keeps_alike_topics_together_and_circles_apart():
    rng = np.random.default_rng(0)
    family = np.arange(48) % 4
    own_words = family[:, None] == np.arange(120) % 4
    profile = topic_map.profiles(sparse.csr_matrix(rng.poisson(3, own_words.shape) * own_words))
    shares = rng.dirichlet(np.full(48, 4))
    circles = topic_map.circles(profile, shares)
    centres, radii = circles[:, :2], circles[:, 2]
    gaps = squareform(pdist(centres)) - radii - radii[:, None] + np.eye(48) * 9
    assert gaps.min() >= 0
    assert (np.abs(centres - 0.5) + radii[:, None]).max() == pytest.approx(0.5)
    np.testing.assert_allclose(radii**2 / (radii**2).sum(), shares, atol=1e-3)
    assert np.mean(family[gaps.argmin(axis=1)] == family) > 0.8
    for topic, similar in enumerate(topic_map.similar_topics(profile, 20)):
        assert sorted([topic, *similar]) == np.flatnonzero(family == family[topic]).tolist()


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


def test_the_summary_is_short_and_escapes_words():
    summary = render_summary("<b>", sparse.eye(500).tocsr(), np.full((500, 1), "<b>&"), n_sweeps=1)
    assert summary.count("&lt;b&gt;&amp;") == 12
    assert "<b>" not in summary


def test_the_summary_says_that_a_topic_without_tokens_is_empty():
    top_words = np.array([["tide"], ["anchor"]])
    summary = render_summary("", sparse.csr_matrix([[0, 0], [4, 0]]), top_words, n_sweeps=1)
    assert "1 is empty" in summary
    assert re.findall(r"<td style[^>]*>(.*)</td>", summary) == ["tide", "(empty)"]
