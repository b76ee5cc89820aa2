"""The report in headless Chromium, opened from a file with the network off."""

import shutil

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda.report import Document, render_page

playwright = pytest.importorskip("playwright.sync_api")

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"viewport": {"width": 340, "height": 640}, "is_mobile": True, "has_touch": True}
MARKUP = [
    "</script><script>document.title='changed'</script>",
    "<img src=x onerror=\"document.title='changed'\">",
    "<!--<script>",
    "{{ 7 * 7 }} &amp; ${k} \\u0041 ']]>",
    "__proto__",
    "w" * 300,
]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("neither chromium nor google-chrome is on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. The test fails if the page logs an error or asks for anything else."""
    problems, pages = [], []

    def open_page(html, fragment="", **options):
        file = tmp_path / "report.html"
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or problems.append(r.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def report(model, texts):
    return model.report(X=texts)


def page_of(word_topic, words, **options):
    return render_page(
        sparse.csr_matrix(word_topic), np.array(words), n_sweeps=1, diversity=1, **options
    )


def chosen(page):
    return int(page.text_content("#topic-name").removeprefix("Topic "))


def listed(page):
    return [int(number) for number in page.locator("#list .number").all_text_contents()]


def shown_words(page):
    return page.locator("#words button").all_text_contents()


def test_the_list_and_the_map_lead_to_the_models_topics(show, report, model, texts):
    page = show(report)
    assert listed(page) == np.argsort(-model.topic_shares(), kind="stable").tolist()
    coherence = model.coherence(texts)
    for topic, target in enumerate(
        ["#option-0", "#option-1", "#map g >> nth=2", "#map g >> nth=3"]
    ):
        page.click(target)
        assert chosen(page) == topic
        assert shown_words(page)[:8] == model.top_words(8)[topic]
        assert page.text_content("#topic-coherence") == f"{coherence[topic]:.2f}"
        assert page.text_content("#documents blockquote") in texts
    page.select_option("#order", "coherence")
    assert listed(page) == np.argsort(-coherence).tolist()
    assert len(page.get_attribute("#curve polyline", "points").split()) == len(model.history_)


def test_all_of_it_works_by_keyboard(show, report, model):
    page = show(report, "#topic=2")
    assert chosen(page) == 2
    order = listed(page)
    for key in ["Tab", "Tab", "Tab", "Home", "ArrowDown"]:
        page.keyboard.press(key)
    assert chosen(page) == order[1]
    assert page.get_attribute("#list", "aria-activedescendant") == f"option-{order[1]}"
    for key in ["End", "Tab", "Tab", "ArrowLeft"]:
        page.keyboard.press(key)
    assert (chosen(page), page.text_content("#relevance-value")) == (order[-1], "0.9")
    first_word = shown_words(page)[0]
    for key in ["Tab", "Enter"]:
        page.keyboard.press(key)
    assert page.input_value("#search") == first_word
    page.keyboard.type("/ORB")
    assert model.top_words(1)[chosen(page)] == ["orbit"]
    assert page.text_content("#words mark") == "orbit"
    page.keyboard.press("Escape")
    assert listed(page) == order


def test_markup_in_words_and_documents_stays_text(show):
    counts = np.column_stack([np.arange(len(MARKUP), 0, -1), np.ones(len(MARKUP))])
    documents = [[Document(row, 0.5, text) for row, text in enumerate(MARKUP)]] * 2
    page = show(page_of(counts, MARKUP, documents=documents), **PHONE)
    assert shown_words(page) == MARKUP
    assert page.locator("#documents blockquote").all_text_contents() == MARKUP
    page.fill("#search", MARKUP[1])
    assert MARKUP[1] in page.text_content("#list .note")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith("2 topics")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_on_a_phone_a_tap_on_the_map_brings_its_topic_into_view(show, report):
    page = show(report, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.tap("#map g >> nth=1")
    assert chosen(page) == 1
    playwright.expect(page.locator("#topic-name")).to_be_in_viewport()


def test_a_page_without_corpus_history_or_tokens_in_a_topic_says_so(show):
    page = show(page_of([[3, 0], [1, 0]], ["a", "b"]), "#topic=1")
    for note in ["No token belongs", "Give the report a corpus", "evaluate_every"]:
        assert note in page.inner_text("main")


def test_a_thousand_topics_can_be_ranked_searched_and_zoomed(show):
    rng = np.random.default_rng(0)
    cells = (5000 * rng.random(150_000) ** 3).astype(int), rng.integers(1000, size=150_000)
    counts = sparse.coo_matrix((rng.geometric(0.05, 150_000), cells)).toarray()
    words = np.array([f"w{column}" for column in range(len(counts))])
    html = page_of(counts, words)
    assert len(html) < 1_500_000
    page = show(html)
    assert len(listed(page)) == page.locator("#map circle").count() == 1000

    page.fill("#search", "777")
    assert chosen(page) == 777
    (own,) = counts[:, 777].nonzero()
    in_topic, in_corpus = counts[:, 777] / counts[:, 777].sum(), counts.sum(axis=1) / counts.sum()
    for weight in [0, 0.3, 0.6, 1]:
        page.fill("#relevance", str(weight))
        lift = in_topic[own] / in_corpus[own]
        relevance = weight * np.log(in_topic[own]) + (1 - weight) * np.log(lift)
        by_word = dict(zip(words[own], relevance, strict=True))
        shown = [by_word[word] for word in shown_words(page)]
        np.testing.assert_allclose(shown, np.sort(relevance)[::-1][:15])

    page.fill("#search", "w4321")
    assert chosen(page) == counts[4321].argmax()
    assert page.locator("#map g:not(.missed)").count() == len(listed(page)) < 50
    for _ in range(3):
        page.click("#zoom-in")
    playwright.expect(page.locator("#map .chosen text").first).to_have_text(str(chosen(page)))
    playwright.expect(page.locator("#map .chosen")).to_be_in_viewport()
    page.fill("#search", "absent")
    assert (listed(page), page.text_content("#found")) == ([], "No topic matches.")
