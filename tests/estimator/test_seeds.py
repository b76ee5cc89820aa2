"""A name among the keys of `seed_words` gets a topic, and stays with it."""

import pytest
from sklearn.base import clone

from dask_gpulda import LDA
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.seeds import fewest_topics
from tests.corpora import SUBJECTS, texts

SPACE, BAKING, HOCKEY = (words.split()[:4] for words in SUBJECTS.values())


def make(seed_words, n_topics=3, **options):
    return LDA(n_topics, seed_words=seed_words, max_iter=40, random_state=0, **options)


def subjects(lda):
    return [next(name for name in SUBJECTS if top[0] in SUBJECTS[name]) for top in lda.top_words(1)]


@pytest.mark.parametrize("n_init", [1, 3])
def test_names_take_the_first_topics_that_no_number_has(n_init):
    lda = make({"Ice": HOCKEY, 0: BAKING, " The  sky": SPACE}, n_init=n_init).fit(texts())
    assert subjects(lda) == ["baking", "hockey", "space"]
    assert lda.model_.given_names == {1: "Ice", 2: "The sky"}


def test_a_name_keeps_its_topic_through_a_save_an_update_and_a_new_fit(tmp_path):
    make({0: BAKING, "Sky": SPACE}).fit(texts()).save(tmp_path)
    lda = LDA.load(tmp_path).partial_fit(texts(seed=1))
    assert (lda.seed_words["Sky"], lda.topic_names_[1], subjects(lda)[1]) == (SPACE, "Sky", "space")
    again = make({"Ice": HOCKEY, "Sky": SPACE}).fit(texts(seed=2), start_from=lda)
    assert subjects(again) == ["baking", "space", "hockey"]
    assert again.model_.given_names == {1: "Sky", 2: "Ice"}


@pytest.mark.parametrize(("name", "key"), [("Space", "Space"), (None, 0)])
def test_seed_words_follow_a_topic_that_is_renamed(name, key):
    lda = make({"Sky": SPACE}).fit(texts()).set_topic_names({"Sky": name})
    assert lda.seed_words == {key: SPACE}
    again = clone(lda).fit(texts(seed=2), start_from=lda)
    for found in (again, lda.partial_fit(texts(seed=1))):
        assert found.model_.given_names == ({0: name} if name else {})


def test_an_update_gives_no_topic_a_new_name():
    lda = make({"Sky": SPACE}).fit(texts()).set_params(seed_words={"Ice": HOCKEY})
    with pytest.warns(UserWarning, match=r"seed words are unused: \['Ice'\]"):
        lda.partial_fit(texts(seed=1))
    assert lda.model_.given_names == {0: "Sky"}


@pytest.mark.parametrize(
    ("seed_words", "message"),
    [({" ": SPACE}, "blank"), ({"a": 3}, "must be words"), ({0: SPACE, 1: [], "c": []}, "'c'")],
)
def test_wrong_keys_are_refused(seed_words, message):
    with pytest.raises(InputError, match=message):
        make(seed_words, 2).fit(texts())


def test_choosing_topics_leaves_room_for_every_key():
    assert [fewest_topics(s) for s in (None, {5: [], "a": []}, {0: [], "a": []})] == [0, 6, 2]
