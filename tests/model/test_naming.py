"""Distinctive words, and the names that are made of them."""

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.model import naming


def names(*topics, given=None):
    words = list(dict.fromkeys(word for topic in topics for word in topic))
    counts = sparse.csr_matrix([[topic.get(word, 0) for topic in topics] for word in words])
    return naming.topic_names(counts, np.array(words, object), given or {})


def test_a_word_that_all_topics_have_leads_no_name():
    common = {"said": 90, "year": 80, "new": 70}
    subjects = ["oil crude opec", "wheat grain corn", "bank loan debt", "ship port cargo"]
    topics = [common | dict.fromkeys(subject.split(), 40) for subject in subjects]
    assert names(*topics) == [subject.replace(" ", ", ") for subject in subjects]


def test_abbreviations_and_codes_give_way_to_words():
    earnings = {"vs": 1400, "mln": 1100, "cts": 800, "1987": 700, "net": 650, "loss": 470}
    assert names(earnings | {"profit": 270}) == ["net, loss, profit"]
    assert names({"vs": 9, "mln": 8}) == ["vs, mln"]


def test_a_phrase_is_preferred_and_no_word_is_said_twice():
    topic = {"rate": 60, "currency": 50, "currencies": 45, "exchange rate": 30, "fees": 25}
    assert names(topic | {"fee": 20, "abroad": 10}) == ["exchange rate, currency, fees"]


def test_words_of_other_scripts_and_bare_columns_are_not_taken_for_forms_of_each_other():
    assert names({"大学": 9, "大学生": 8, "教育": 7}) == ["大学, 大学生, 教育"]
    assert names({"123": 9, "1234": 8, "12345": 7}) == ["123, 1234, 12345"]


@pytest.mark.parametrize("order", [["tide", "ferry", "quay"], ["quay", "tide", "ferry"]])
def test_topics_with_the_same_leading_words_are_told_apart_by_another(order):
    first = {"tide": 90, "ferry": 80, "quay": 70, "anchor": 10}
    second = dict(zip([*order, "ticket"], [90, 80, 70, 10], strict=True))
    assert [name.split(", ")[3:] for name in names(first, second)] == [["anchor"], ["ticket"]]


def test_no_made_name_equals_another_or_a_given_one():
    assert names({"tide": 1}, {"tide": 1}, {}) == ["tide (0)", "tide (1)", "(empty)"]
    assert names({"tide": 1}, {"oven": 1}, given={1: "tide"}) == ["tide (0)", "tide"]


def test_a_rare_word_is_not_distinctive_by_chance():
    counts = sparse.csr_matrix([[2, 0], [6, 14], [30, 0]])
    assert naming.ranked(naming.distinctiveness(counts), 4)[0].tolist() == [2, 1, 0, -1]
