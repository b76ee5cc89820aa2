"""Topics' names, and topics that are empty."""

import copy
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, write_shares
from dask_gpulda.errors import InputError

DOCUMENTS = ["tide harbour ferry anchor tide ferry", "oven flour yeast crust oven flour"] * 5


@pytest.fixture
def named(model):
    return copy.copy(model).set_topic_names({1: "Oil", "3": " The\nlaw "})


@pytest.fixture(scope="module")
def with_empty_topics():
    with pytest.warns(UserWarning, match=r"\d+ of the 40 topics are empty"):
        return LDA(40, max_iter=200, average=False, random_state=0, device="cpu").fit(DOCUMENTS)


def test_a_topic_is_called_by_its_distinctive_words_until_it_is_named(model, named):
    made = [", ".join(words) for words in model.model_.top_words(3, ranking="distinctive")]
    assert model.topic_names_ == made
    assert named.topic_names_ == [made[0], "Oil", made[2], "The law"]
    assert named.set_topic_names({1: None}).topic_names_[1::2] == [made[1], "The law"]
    assert named.set_topic_names(list("abcd")).topic_names_ == list("abcd")


def test_names_are_saved_exported_and_kept_by_an_update(named, texts, tmp_path):
    named.save(tmp_path)
    names = named.topic_names_
    assert LDA.load(tmp_path).topic_names_ == named.topics_frame(1)["name"].tolist() == names
    assert LDA.load(tmp_path).partial_fit(texts[:9], count_again=True).topic_names_[1] == "Oil"
    assert "Oil" not in LDA.load(tmp_path).fit(texts[:9]).topic_names_


def test_columns_have_names_only_if_asked_and_never_twice(named, texts, tmp_path):
    series = pd.Series(texts[-4:])
    assert list(named.transform(series))[1] == named.get_feature_names_out()[1] == "topic_1"
    named.set_topic_names({0: "Junk", 2: "Junk"})
    shares = named.transform(dd.from_pandas(series, 2), names=True)
    write_shares(shares, tmp_path / "shares.csv")
    written = pd.read_csv(tmp_path / "shares.csv")
    assert list(written) == ["top_topic", "Junk (0)", "Oil", "Junk (2)", "The law"]
    assert written["top_topic"].isna().tolist() == [False, False, True, True]
    top = named.transform(texts[-4:], top=1, names=True)
    assert top["top_name_1"][:2].tolist() == [named.topic_names_[k] for k in top["top_topic_1"][:2]]
    assert top["top_name_1"][2:].isna().all()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({4: "x"}, "no topic 4"),
        ({-1: "x"}, "no topic -1"),
        ({0: " "}, "must be text"),
        (["a"], "1 names for 4 topics"),
        ("abcd", "must map"),
    ],
)
def test_bad_names_are_refused(named, names, message):
    with pytest.raises(InputError, match=message):
        named.set_topic_names(names)


def test_an_empty_topic_says_so_wherever_topics_are_shown(with_empty_topics):
    lda = with_empty_topics
    empty = lda.topic_shares() == 0
    assert [not words for words in lda.top_words(4)] == empty.tolist()
    assert [name == "(empty)" for name in lda.topic_names_] == empty.tolist()
    assert ["(empty)" in line for line in lda.to_mallet_keys().splitlines()] == empty.tolist()
    assert np.isnan(lda.coherence(DOCUMENTS)[empty]).all()
    assert not empty[lda.typical_documents(DOCUMENTS)["topic"]].any()
    frame = lda.topics_frame(4)
    assert frame["topic"][frame["word"].isna()].tolist() == np.flatnonzero(empty).tolist()


def test_a_small_topic_shows_only_words_that_it_has(with_empty_topics):
    lda = with_empty_topics
    for topic, words in enumerate(lda.top_words(8)):
        assert len(words) == lda.word_topic_[:, topic].count_nonzero()


def test_pyldavis_draws_empty_topics_as_empty(with_empty_topics):
    pyldavis = pytest.importorskip("pyLDAvis")
    lda = with_empty_topics
    prepared = pyldavis.prepare(**lda.to_pyldavis(DOCUMENTS), n_jobs=1, lambda_step=1)
    json.loads(prepared.to_json(), parse_constant=pytest.fail)
    leading = [prepared.sorted_terms(topic=k)["Term"].iloc[0] for k in range(40)]
    assert [word == "(empty)" for word in leading] == (lda.topic_shares() == 0).tolist()
