"""What a fit takes from the model that it starts from, and an update from the one it adds to."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import LDA, LatentDirichletAllocation, default_vectorizer
from dask_gpulda.errors import InputError
from tests.corpora import planted, texts

QUICK = {"max_iter": 40, "random_state": 0, "device": "cpu"}


def test_a_name_comes_off_a_topic_that_is_now_about_something_else():
    old = LDA(2, **QUICK).fit(texts(subjects=("space", "baking")))
    space, baking = old.transform(["rocket orbit", "bread oven"]).argmax(axis=1).tolist()
    old.set_topic_names({space: "Space", baking: "Baking"})
    with pytest.warns(UserWarning, match=f"1 of the names.*topic {baking} was 'Baking' and is now"):
        new = LDA(2, **QUICK).fit(texts(subjects=("space", "hockey")), start_from=old)
    assert new.model_.given_names == {space: "Space"}
    assert "puck" in new.top_words(8)[baking]


def test_text_settings_are_carried_over_unless_the_call_has_its_own():
    settings = default_vectorizer(extra_stop_words=["rocket", "puck"])
    old = LDA(2, vectorizer=settings, **QUICK).fit(texts(subjects=("space", "baking")))
    new = LDA(3, **QUICK).fit(texts(), start_from=old)
    assert {"rocket", "puck", "goalie"} & set(new.vocabulary_) == {"goalie"}
    own = LDA(3, vectorizer=default_vectorizer(), **QUICK).fit(texts(), start_from=old)
    assert {"rocket", "puck"} <= set(own.vocabulary_)


def test_updates_may_add_up_to_more_than_32_bits():
    lda, most = LDA(1, **QUICK).fit([[5, 1]]), 2**31 - 1
    lda._revise(replace(lda.model_, counts=sparse.csr_matrix([[most], [1]], dtype=np.int32)))
    assert lda.partial_fit([[7, 2]]).word_topic_.toarray().tolist() == [[most + 7], [3]]


def test_an_average_is_refused_where_weights_choose_a_method_without_samples():
    with pytest.raises(InputError, match="average=True needs samples.*cvb0"):
        LatentDirichletAllocation(2, average=True).fit(planted(8) / 3)
