"""Models from other tools."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from dask_gpulda import LDA, default_vectorizer
from dask_gpulda.errors import InputError, StorageError

WORDS = ["tide", "ferry", "oven", "flour"]
WEIGHTS = np.array([[0, 0, 6, 2], [9, 3, 0, 0]])

MALLET_STATE = b"""#doc source pos typeindex type topic
#alpha : 0.5 0.25 2.0 
#beta : 0.01
0 file:/my notes/a.txt 0 0 tide 1
0 file:/my notes/a.txt 1 1 v\xc3\xa9lo 1
1 NA 0 3 oven 0
1 NA 1 0 tide 1
"""  # noqa: W291


def rows_of_one(weights):
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("form", [np.array, rows_of_one, sparse.csr_matrix, np.ndarray.tolist])
def test_a_bare_matrix_keeps_its_topics_and_takes_text(form):
    lda = LDA.from_topic_word(form(WEIGHTS), WORDS, doc_topic_prior=0.01)
    np.testing.assert_allclose(rows_of_one(lda.components_), rows_of_one(WEIGHTS), atol=1e-4)
    assert lda.top_words() == [["oven", "flour"], ["tide", "ferry"]]
    assert lda.transform(["Ferry, tide!", "The oven"]).argmax(axis=1).tolist() == [1, 0]


def test_an_imported_vocabulary_grows_by_no_stop_word():
    lda = LDA.from_topic_word(WEIGHTS, ["tide", "ferry", "oven", "after"]).set_params(max_iter=2)
    before = lda.vectorizer_.transform(["after the tide"]).toarray()
    for new, filler in (("harbour", "of the"), ("crust", "and with")):
        texts = [f"it is {filler} tide {filler} {new}", f"it is {filler} oven"] * 30
        lda.partial_fit(texts, grow_vocabulary=True)
    assert list(lda.vocabulary_)[4:] == ["harbour", "crust"]
    assert (lda.vectorizer_.transform(["after the tide"])[:, :4].toarray() == before).all()


def test_it_then_reports_saves_updates_and_starts_a_fit(tmp_path):
    texts = ["tide ferry tide", "oven flour oven"] * 9
    lda = LDA.from_topic_word(pd.DataFrame(WEIGHTS, columns=WORDS), None)
    assert "tide ferry tide" in lda.report(X=texts)
    lda.set_topic_names(["Food", "Sea"]).save(tmp_path)
    loaded = LDA.load(tmp_path).set_params(max_iter=20, random_state=0)
    assert np.array_equal(loaded.transform(texts), lda.transform(texts))
    started = LDA(2, max_iter=20, random_state=0).fit(texts, start_from=loaded)
    for later in (started, loaded.partial_fit(texts)):
        assert later.top_words(1) == [["oven"], ["tide"]]
        assert later.topic_names_ == ["Food", "Sea"]


def test_scikit_learns_model_keeps_its_topics_and_its_vectorizer(texts):
    vectorizer = CountVectorizer(ngram_range=(1, 2), min_df=5, stop_words=["moon"])
    counts = vectorizer.fit_transform(texts[:80])
    theirs = LatentDirichletAllocation(4, max_iter=5, random_state=0).fit(counts)
    lda = LDA.from_sklearn(theirs, vectorizer)
    np.testing.assert_allclose(lda.components_, theirs.components_, rtol=2e-4)
    assert np.array_equal(lda.transform(texts[:80]), lda.transform(counts))
    assert np.abs(lda.transform(counts) - theirs.transform(counts)).mean() < 0.02


def test_a_model_comes_back_from_gensim(model, texts):
    pytest.importorskip("gensim")
    lda = LDA.from_gensim(model.to_gensim())
    assert lda.top_words() == model.top_words()
    np.testing.assert_allclose(lda.transform(texts), model.transform(texts), atol=1e-4)


@pytest.mark.parametrize("zipped", [gzip.compress, bytes])
def test_mallets_state_gives_its_counts_and_priors(zipped, tmp_path):
    (tmp_path / "state").write_bytes(zipped(MALLET_STATE + b" \n\n"))
    lda = LDA.from_mallet(tmp_path / "state")
    assert list(lda.vocabulary_) == ["tide", "vélo", "oven"]
    assert lda.word_topic_.toarray().tolist() == [[0, 2, 0], [0, 1, 0], [1, 0, 0]]
    assert (lda.doc_topic_prior_.tolist(), lda.topic_word_prior_) == ([0.5, 0.25, 2], 0.01)


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"0\t0.5\ttide ferry\n", InputError, "--output-state"),
        (MALLET_STATE[:-8], InputError, "--output-state"),
        (gzip.compress(MALLET_STATE)[:-20], StorageError, "cannot be read"),
    ],
    ids=["keys", "cut", "cut and zipped"],
)
def test_another_or_a_broken_file_of_mallets_is_named(content, error, message, tmp_path):
    (tmp_path / "state.gz").write_bytes(content)
    with pytest.raises(error, match=message):
        LDA.from_mallet(tmp_path / "state.gz")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS.T, "4 words for 2 columns"),
        (-WEIGHTS, "not negative"),
        (WEIGHTS[0], "topics by words"),
        (np.ones((2, 4)), "all the same"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=message):
        LDA.from_topic_word(weights, WORDS)


def imported_terms(words, text, **options):
    lda = LDA.from_topic_word(np.eye(len(words)), words, **options)
    reader = pickle.loads(pickle.dumps(lda)).vectorizer_
    return [term.term for term in reader.locate(text) if term.status == "known"]


@pytest.mark.parametrize(
    ("words", "text", "terms"),
    [
        (["bread", "NASA"], "Bread at Nasa, NASA", ["bread", "NASA", "NASA"]),
        (["bread", "IT"], "Bread: it is IT, BREAD", ["bread", "IT", "bread"]),
        (["apple", "Apple", "pie"], "Apple Pie, apple", ["Apple", "pie", "apple"]),
        (["New_York", "york"], "new york, new. York new_york", ["New_York", "york", "New_York"]),
        (["bank of japan", "vitamin_c"], "Vitamin C Bank of Japan", ["vitamin_c", "bank of japan"]),
        (["e-mail", "don't", "u.s.", "mail"], "Don't e-mail U.S.", ["don't", "e-mail", "u.s."]),
    ],
)
def test_an_imported_model_finds_its_words_in_text(words, text, terms):
    assert imported_terms(words, text) == terms


def test_a_given_vectorizer_finds_joined_words_unless_it_made_them():
    words, text = ["new_york", "new"], "New York"
    assert imported_terms(words, text, vectorizer=default_vectorizer()) == ["new_york"]
    assert imported_terms(words, text, vectorizer=CountVectorizer().fit(words)) == ["new"]


def test_a_fitted_vectorizer_keeps_its_phrases_and_lemmas():
    pytest.importorskip("simplemma")
    fitted = default_vectorizer(phrases=True, lemmatize=True).fit(["New York, mice"] * 9)
    lda = LDA.from_topic_word(np.eye(2), None, vectorizer=fitted)
    assert lda.vectorizer_.terms_of("Mice in new york") == ["mouse", "new york"]


def test_guessed_rules_are_no_settings_for_another_fit():
    assert LDA.from_topic_word(WEIGHTS, WORDS).vectorizer_.for_refit() is None
    given = LDA.from_topic_word(WEIGHTS, WORDS, vectorizer=default_vectorizer(min_df=2))
    assert given.vectorizer_.for_refit().get_params() == default_vectorizer(min_df=2).get_params()
