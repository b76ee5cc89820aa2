"""The report's search, in a browser."""

import pytest

from dask_gpulda import default_vectorizer
from dask_gpulda.report import words
from tests.report.pages import chosen, found, listed, model_of, page_of, ranked, typical

expect = pytest.importorskip("playwright.sync_api").expect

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
    model = model_of(
        [
            dict.fromkeys(vectorizer.get_feature_names_out(), 1) | {word: 99}
            for word in ("mouse", "goose")
        ],
        vectorizer=vectorizer,
    )
    page = show(page_of(model, quoted=typical(text)), "#topic=0")
    assert page.locator("#documents .colour-0").all_text_contents().count("mice") == 2
    assert search(page, "Geese?")[0] == 1
    assert page.locator("#documents mark").all_text_contents() == ["geese"]


MARKED = {
    "art": ("Art, a part of artists' art", ["Art", "art"]),
    "fine": ("ﬁne 𠮷 refined", ["ﬁne"]),
    "café": ("ＮＡＳＡ ca\u00adfe\u0301", ["ca\u00adfe\u0301"]),
    "izmir": ("ΟΔΟΣ İzmir", ["İzmir"]),
    "ガス": ("NASAのｶﾞｽ会社", ["ｶﾞｽ"]),
    "共産党": ("𠮷田と共産党の議席", ["共産党"]),
    "bank of england": ("the Bank of England's rate", ["Bank of England"]),
}


def test_a_word_is_marked_as_the_text_spells_it(show):
    model = model_of(ranked([*MARKED.keys() - {"共産党"}, "共産", "産党", "absent"]))
    page = show(page_of(model, quoted=typical(*(text for text, _ in MARKED.values()))))
    for query, (text, marked) in MARKED.items():
        search(page, query)
        assert page.locator("#documents blockquote").all_text_contents() == [text]
        assert page.locator("#documents mark").all_text_contents() == marked
    search(page, "absent")
    assert "None of the documents that this page quotes" in page.text_content("#documents")


def test_a_search_shows_documents_with_its_word_and_back_retraces_each_step(show, model, texts):
    page = show(model.report(X=texts))
    steps = [(chosen(page), "")]
    for word in ["comet", "plea"]:
        page.locator("#search").select_text()
        page.keyboard.type(word)
        steps.append((chosen(page), word))
        marks = [
            one.locator("mark").all_text_contents() for one in page.locator("#documents li").all()
        ]
        assert marks and all(set(own) == {word} for own in marks)
    page.click(f"#option-{chosen(page)}")
    page.click("#words button:text-is('jury')")
    steps.append((chosen(page), "jury"))
    page.keyboard.press("Escape")
    for topic, query in reversed(steps):
        page.evaluate("history.back()")
        expect(page.locator("#search")).to_have_value(query)
        assert chosen(page) == topic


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
