import io
import sys

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA
from dask_gpulda.errors import InputError


def probabilities(model):
    return model.components_ / model.components_.sum(axis=1, keepdims=True)


def test_the_frame_holds_each_topics_top_words_and_their_probabilities(model):
    frame = model.topics_frame(n_words=5)
    assert list(frame) == ["topic", "rank", "word", "probability", "count", "name"]
    assert frame.groupby("topic")["word"].agg(list).tolist() == model.top_words(5)
    assert frame["rank"].tolist() == list(range(5)) * 4
    expected = probabilities(model)[frame["topic"], frame["word"].map(model.vocabulary_)]
    np.testing.assert_allclose(frame["probability"], expected, rtol=1e-5)


def test_more_words_than_there_are_gives_whole_topics(model):
    sums = model.topics_frame(n_words=10**9).groupby("topic")["probability"].sum()
    np.testing.assert_allclose(sums, 1)


def test_parquet_goes_to_any_url_and_reads_back_as_the_frame(model):
    model.to_parquet("memory://exports/topics.parquet", n_words=3)
    written = fsspec.filesystem("memory").cat("exports/topics.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(written)), model.topics_frame(3))


def test_mallet_keys_hold_topic_prior_and_words(model, tmp_path):
    text = model.to_mallet_keys(tmp_path / "keys.txt", n_words=4)
    assert (tmp_path / "keys.txt").read_text(encoding="utf-8") == text
    topics, priors, words = zip(*(line.split("\t") for line in text.splitlines()), strict=True)
    assert topics == ("0", "1", "2", "3")
    assert priors == ("0.1", "0.2", "0.3", "0.4")
    assert [keys.split() for keys in words] == model.top_words(4)


def test_a_phrase_stays_one_mallet_key_and_a_tiny_prior_is_not_zero():
    text = LDA.from_topic_word([[3, 2, 0]], ["new york", "a\tb\nc", "d"], 1e-7).to_mallet_keys()
    assert text == "0\t0.0000001\tnew_york a_b_c \n"


def test_gensim_gets_the_same_topics_and_infers_the_same_subjects(model, texts, tmp_path):
    gensim = pytest.importorskip("gensim")
    model.to_gensim().save(str(tmp_path / "model"))
    theirs = gensim.models.LdaModel.load(str(tmp_path / "model"))
    np.testing.assert_allclose(theirs.get_topics(), probabilities(model), rtol=1e-3)
    np.testing.assert_allclose(theirs.alpha, model.doc_topic_prior_, rtol=1e-6)
    assert [theirs.show_topic(k, 1)[0][0] for k in range(4)] == [w for (w,) in model.top_words(1)]
    gamma, _ = theirs.inference([theirs.id2word.doc2bow(text.split()) for text in texts[:40]])
    shares = gamma / gamma.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(shares, model.transform(texts[:40]), atol=0.05)


def test_without_gensim_the_error_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.corpora", None)
    with pytest.raises(ImportError, match="pip install gensim"):
        model.to_gensim()


@pytest.mark.parametrize("lazy", [False, True])
def test_pyldavis_draws_the_topics_under_their_own_numbers(model, texts, counts, lazy):
    pyldavis = pytest.importorskip("pyLDAvis")
    corpus = dd.from_pandas(pd.Series(texts), npartitions=3) if lazy else texts
    prepared = pyldavis.prepare(**model.to_pyldavis(corpus), n_jobs=1, lambda_step=0.5)
    assert prepared.topic_order == [0, 1, 2, 3]
    tokens = np.asarray(counts.sum(axis=1)).ravel() @ model.transform(counts)
    sizes = prepared.topic_coordinates["Freq"]
    np.testing.assert_allclose(sizes, 100 * tokens / tokens.sum(), rtol=1e-4)
    leading = [prepared.sorted_terms(topic=k)["Term"].iloc[0] for k in range(4)]
    assert leading == [word for (word,) in model.top_words(1)]


def test_pyldavis_inputs_have_a_row_for_each_document_in_memory(model_on_device, texts):
    inputs = model_on_device.to_pyldavis(texts)
    assert inputs["doc_lengths"].tolist() == [len(text.split()) for text in texts[:-2]] + [0, 0]
    np.testing.assert_allclose(inputs["doc_topic_dists"].sum(axis=1), 1, rtol=1e-5)


def test_pyldavis_needs_a_known_word(model):
    with pytest.raises(InputError, match="holds a word that the model knows"):
        model.to_pyldavis(["nothing known here"])


def test_a_model_of_bare_counts_exports_too(counts):
    lda = LDA(2, max_iter=2, device="cpu", random_state=0).fit(counts)
    assert lda.topics_frame(2)["word"].tolist() == sum(lda.top_words(2), [])
    assert len(lda.to_mallet_keys().splitlines()) == 2
