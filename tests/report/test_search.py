"""The report's search, in a browser."""

import pytest

from dask_gpulda import default_vectorizer
from dask_gpulda.report import words
from tests.report.pages import chosen, found, listed, model_of, page_of, ranked, typical

TOPICS = ranked(
    ["absolute", "time", "schon"],
    ["encryption", "key", "u.s.", "c++", "time"],
    ["共産", "産党", "コンピュータ", "山"],
    ["schön", "straße", "οδός", "كتاب", "istanbul", "हिन्दी"],
    ["bank of england", "interest rate", "19"],
)

QUERIES = {
    **dict.fromkeys(["encryption?", '"Encryption"', "ＥＮＣＲＹＰＴＩＯＮ", "encr", "crypt"], [1]),
    **dict.fromkeys(
        ["the encryption, key", "key/encryption", "U.S.?", "(c++ key", "key time"], [1]
    ),
    **dict.fromkeys(["共産党", "共産党の山", "ｺﾝﾋﾟｭｰﾀ", "党"], [2]),
    **dict.fromkeys(
        ["schön", "scho\u0308n", "STRASSE", "ΟΔΟΣ", "كِتَاب", "İstanbul'da", "हिन्दी!"], [3]
    ),
    **dict.fromkeys(["Bank of England interest rate?", "interest ra", "england", "19"], [4]),
    **dict.fromkeys(["topic 2", "Topic ２", "#2", "2"], [2]),
    "schon": [0],
    "time": [0, 1],
    "key schön": [],
    "topic 19": [],
    "?": [],
}


@pytest.fixture(scope="module")
def report():
    return page_of(model_of(TOPICS))


def search(page, query):
    page.fill("#search", query)
    return listed(page)


def test_a_query_is_treated_as_the_text_was(show, report):
    page = show(report)
    assert {query: search(page, query) for query in QUERIES} == QUERIES


def test_an_inflected_form_finds_and_marks_its_lemma(show):
    pytest.importorskip("simplemma")
    text = "The mice ran past the geese, and the other mice were with them in the barn."
    vectorizer = default_vectorizer(lemmatize=True, stop_words="en", device="cpu").fit([text])
    model = model_of(ranked(["mouse"], ["goose"]), vectorizer=vectorizer)
    page = show(page_of(model, typical=typical(text)))
    assert page.locator("#documents b").all_text_contents() == ["mice", "mice"]
    assert search(page, "Geese?") == [1]


def test_a_search_says_which_of_its_words_it_could_not_use(show, report):
    page = show(report)
    search(page, "the key")
    assert found(page) == "“key” is in 1 of 5 topics. “the” is not one of the model's words."
    search(page, "topic 19")
    assert found(page) == "No topic matches. There is no topic 19: they run from 0 to 4."


def test_the_open_topic_outlasts_a_click_on_a_word_and_a_search_that_finds_nothing(show, report):
    page = show(report, "#topic=1")
    page.click("#words button:text-is('time')")
    assert (listed(page), chosen(page)) == ([0, 1], 1)
    page.keyboard.type("/abs")
    assert chosen(page) == 0
    page.keyboard.type("ent")
    assert (listed(page), chosen(page)) == ([], 1)


def test_a_page_too_small_for_its_model_says_what_it_leaves_out(show, monkeypatch):
    monkeypatch.setattr(words, "_LARGEST_COUNTS", 1)
    monkeypatch.setattr(words, "_SEARCHABLE_WORDS", 5 * 15 + 1)
    topics = [{f"w{topic}x{i}": 1000 for i in range(15)} for topic in range(5)]
    for topic, count in zip(topics, [40, 30, 20, 6, 4], strict=True):
        topic.update(time=count, seldom=1)
    page = show(page_of(model_of(topics)))
    assert search(page, "time") == [0, 1, 2]
    assert found(page) == "“time” is in 5 of 5 topics. Not shown: 2 topics, with 10% of its tokens."
    assert search(page, "seldom") == []
    assert "“seldom” is not in this page, which leaves out the model's 1 rarest" in found(page)
