"""gensim's dictionaries and bag-of-words corpora."""

import json

import numpy as np
import pytest

from dask_gpulda import LDA
from dask_gpulda.errors import InputError
from tests.corpora import same_model, texts

corpora = pytest.importorskip("gensim.corpora")

TOKENS = [[], *(text.split() for text in texts(30))]
DICTIONARY = corpora.Dictionary(TOKENS)
BAGS = [DICTIONARY.doc2bow(tokens) for tokens in TOKENS]
WORDS = [DICTIONARY[column] for column in range(len(DICTIONARY))]
COUNTS = np.array([[tokens.count(word) for word in WORDS] for tokens in TOKENS])


def fit(X, vocabulary=None):
    return LDA(3, max_iter=3, random_state=0, device="cpu").fit(X, vocabulary=vocabulary)


@pytest.mark.parametrize(
    "vocabulary",
    [
        DICTIONARY,
        DICTIONARY.token2id,
        dict(reversed(list(enumerate(WORDS)))),
        json.loads(json.dumps(dict(enumerate(WORDS)))),
    ],
)
def test_a_mapping_in_either_direction_names_the_columns(vocabulary):
    assert list(fit(COUNTS, vocabulary).vocabulary_) == WORDS


def test_a_bag_of_words_corpus_is_its_matrix(tmp_path):
    corpora.MmCorpus.serialize(str(tmp_path / "bags.mm"), BAGS)
    lda = fit(COUNTS, WORDS)
    for bags in (BAGS, iter(BAGS), corpora.MmCorpus(str(tmp_path / "bags.mm"))):
        assert same_model(fit(bags, DICTIONARY), lda)
    assert same_model(fit(BAGS), lda)
    for n_documents in (1, 2, 31):
        expected = lda.transform(COUNTS[:n_documents])
        assert np.array_equal(lda.transform(BAGS[:n_documents]), expected)


@pytest.mark.parametrize(
    ("bags", "vocabulary", "message"),
    [
        ([[(0, 1), (2, 1)]], {0: "a", 2: "b"}, "none for 1.*compactify"),
        ([[(0, 1), (2, 1)]], ["a", "b"], "has word 2, but there are 2 words"),
        ([[(0, 1)], [("tide", 2)]], None, "document 1 is"),
    ],
)
def test_a_corpus_that_its_dictionary_does_not_fit_is_refused(bags, vocabulary, message):
    with pytest.raises(InputError, match=message):
        fit(bags, vocabulary)
