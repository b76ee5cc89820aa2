"""Moving about in the report: the list, the history, the map, and small screens."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dask_gpulda import CovariateLDA, LabeledLDA
from dask_gpulda.model.topic_model import TopicModel
from tests.report.pages import (
    MARKUP,
    SHARES,
    by_groups,
    chosen,
    data_of,
    found,
    full_page,
    listed,
    model_of,
    page_of,
    press,
    ranked,
    shown_words,
    typical,
)

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = {"width": 320, "height": 640, "touch": True}


@pytest.fixture(scope="module")
def report(model, texts):
    return model.report(X=texts)


@pytest.fixture(scope="module")
def full():
    return full_page()


def scrolled(page):
    return page.locator("#viewport").evaluate("viewport => viewport.scrollLeft")


def width_of(page):
    """With the scroll bar, for which Firefox takes room."""
    return page.eval_on_selector("html", "e => e.scrollWidth + innerWidth - e.clientWidth")


def test_the_list_and_the_map_lead_to_the_models_topics(show, report, model, texts):
    page = show(report)
    assert listed(page) == np.argsort(-model.topic_shares(), kind="stable").tolist()
    coherence = model.coherence(texts)
    for topic, target in enumerate(["#option-0", "#option-1", "#circle-2", "#circle-3"]):
        page.click(target)
        assert chosen(page) == topic
        assert shown_words(page)[:8] == model.top_words(8)[topic]
        assert page.text_content("#topic-coherence") == f"{coherence[topic]:.2f}"
        assert page.text_content("#documents blockquote") in texts
    page.click("#curve-tab")
    expect(page.locator("#curve polyline")).to_be_visible()
    assert len(page.get_attribute("#curve polyline", "points").split()) == len(model.history_)

    page.click(f"#option-{coherence.argmin()}")
    page.select_option("#order", "coherence")
    assert listed(page) == np.argsort(-coherence).tolist()
    assert chosen(page) == coherence.argmin()


def test_all_of_it_works_by_keyboard(show, report, model):
    page = show(report, "#topic=2")
    assert chosen(page) == 2
    order = listed(page)
    page.focus("#print")
    press(page, "Tab", "Tab", "Tab", "Home", "ArrowDown")
    assert chosen(page) == order[1]
    assert page.get_attribute("#list", "aria-activedescendant") == f"option-{order[1]}"
    press(page, "End", *["Tab"] * 4)
    expect(page.locator("#viewport")).to_be_focused()
    press(page, *["Tab"] * 5, "ArrowLeft")
    assert (chosen(page), page.text_content("#relevance-value")) == (order[-1], "0.9")
    second_word = shown_words(page)[1]
    press(page, "Tab", "ArrowDown", "Enter")
    assert page.input_value("#search") == second_word
    page.keyboard.type("/ORB")
    assert model.top_words(1)[chosen(page)] == ["orbit"]
    assert page.text_content("#words mark") == "orbit"
    press(page, "Escape")
    assert listed(page) == order


def test_back_retraces_clicks_and_takes_a_run_of_keys_as_one_choice(show, full):
    page = show(full)
    page.click("#option-3")
    page.click("#option-3")
    page.click("#circle-0")
    page.focus("#list")
    press(page, "ArrowDown", "ArrowDown")
    page.click("#option-1")
    for topic in [2, 0, 3, 0]:
        page.evaluate("history.back()")
        expect(page.locator("#topic-name")).to_have_text(f"Topic {topic}")
    page.evaluate("history.forward()")
    expect(page.locator("#topic-name")).to_have_text("Topic 3")


@pytest.mark.parametrize("asked", ["999", "-1"])
def test_an_address_of_no_topic_says_so(show, full, asked):
    page = show(full, f"#topic={asked}")
    said = f"There is no topic {asked}: they run from 0 to 3. This is topic 0."
    assert page.text_content("#notice") == said
    page.click("#option-1")
    assert page.text_content("#notice") == ""


def test_a_newly_chosen_topic_is_shown_from_its_top(show, report):
    page = show(report, "#topic=0", height=600)
    assert page.evaluate("topic.scrollTop = 999, topic.scrollTop") > 0
    page.click("#option-1")
    assert page.evaluate("topic.scrollTop") == 0


def test_the_map_is_reached_and_moved_by_keyboard(show, report):
    page = show(report)
    across = np.array([topic["circle"][0] for topic in data_of(report)["topics"]])
    page.click(f"#option-{across.argmin()}")
    page.focus("#zoom-in")
    press(page, "Tab", *["ArrowRight"] * 3)
    assert chosen(page) == across.argmax()
    assert page.get_attribute("#viewport", "aria-activedescendant") == f"circle-{chosen(page)}"
    press(page, "+", "+")
    before = scrolled(page)
    press(page, "Shift+ArrowLeft")
    assert scrolled(page) == pytest.approx(before - 80, abs=1)
    assert chosen(page) == across.argmax()


def test_dragging_moves_the_map_and_neither_selects_nor_chooses(show, report):
    page = show(report)
    first = chosen(page)
    other = page.locator(f"#circle-{(first + 1) % 4}")
    page.click("#zoom-in")
    other.hover()
    before, box = other.bounding_box(), page.locator("#viewport").bounding_box()
    step = -60 if scrolled(page) < box["width"] / 2 else 60
    x, y = before["x"] + before["width"] / 2, before["y"] + before["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + step, y, steps=3)
    page.mouse.up()
    assert other.bounding_box()["x"] == pytest.approx(before["x"] + step, abs=2)
    assert (page.evaluate("getSelection().toString()"), chosen(page)) == ("", first)


def test_the_map_marks_the_most_similar_topics_wherever_they_lie(show):
    counts = np.random.default_rng(0).poisson(0.5, (12, 60))
    page = show(page_of(model_of([{f"w{i}": n for i, n in enumerate(row)} for row in counts])))
    roots = np.sqrt(counts / counts.sum(axis=1, keepdims=True))
    for topic in [3, 7]:
        page.click(f"#option-{topic}")
        alike = np.argsort(-roots @ roots[topic])[1:4]
        marked = page.locator("#map .similar").evaluate_all("all => all.map(g => g.id)")
        assert marked == [f"circle-{k}" for k in sorted(alike)]
        assert page.get_attribute("#links", "d").count("M") == 3
        assert page.locator("#similar .number").all_text_contents() == list(map(str, alike))


def test_markup_in_words_names_groups_and_documents_stays_text(show):
    model = model_of(ranked(MARKUP, MARKUP), given_names={0: MARKUP[1]})
    by_group = by_groups(MARKUP, 1, np.full((6, 2), 0.5))
    page = show(page_of(model, quoted=typical(*MARKUP, label=MARKUP), by_group=by_group), **PHONE)
    assert shown_words(page) == MARKUP
    assert page.locator("#documents blockquote").all_text_contents() == MARKUP
    assert page.locator("#groups tbody th").all_text_contents() == MARKUP
    assert page.locator("#documents .tag").all_text_contents() == MARKUP
    page.fill("#search", MARKUP[1])
    assert MARKUP[1] in page.text_content("#list .note")
    assert page.text_content("#list .label") == MARKUP[1]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith("2 topics")
    assert width_of(page) == PHONE["width"]


def test_on_a_phone_a_tap_on_the_map_brings_its_topic_into_view(browser, show, full):
    page = show(full, **PHONE)
    assert width_of(page) == PHONE["width"]
    # Playwright's tap sends Firefox no event at all.
    (page.click if browser.browser_type.name == "firefox" else page.tap)("#circle-1")
    assert chosen(page) == 1
    expect(page.locator("#topic-name")).to_be_in_viewport()


#: Whether the first `n` characters of an element's text lie within the element.
IN_SIGHT = """(element, n) => {
  const text = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode();
  const range = new Range();
  range.setStart(text, 0);
  range.setEnd(text, n);
  const [inner, outer] = [range, element].map((box) => box.getBoundingClientRect());
  return inner.left >= outer.left - 1 && inner.right <= outer.right + 1;
}"""


def test_on_a_phone_no_long_word_is_cut_and_right_to_left_labels_keep_their_start(show):
    german = ["bundesverfassungsgericht", "donaudampfschifffahrtsgesellschaftskapitän"]
    hebrew = [letter * 18 for letter in "אבגדהוזח"]
    page = show(page_of(model_of(ranked(german, hebrew))), "#topic=0", width=390)
    for button, word in zip(page.locator("#words button").all(), german, strict=True):
        assert button.evaluate(IN_SIGHT, len(word))
    assert page.locator("#words .bar").first.bounding_box()["width"] > 50
    for line in ["#option-1 .label", "#option-1 .note"]:
        assert page.locator(line).evaluate("line => line.scrollWidth > line.clientWidth")
        assert page.locator(line).evaluate(IN_SIGHT, 18)


def test_a_topic_without_tokens_is_said_to_be_empty(show, full):
    page = show(full, "#topic=3")
    assert "it is empty" in page.inner_text("#topic")
    assert not page.is_visible("#words")
    assert "(empty)" in page.text_content("#option-3")
    assert "(empty)" in page.text_content("#circle-3")
    assert page.locator("header .figures div").first.text_content() == "empty1"


@pytest.mark.parametrize(
    ("spelling", "said", "unsaid"),
    [
        ("python", ["lda.report(", "evaluate_every=10", "editing.apply", "n_init"], "dask-gpulda"),
        ("command", ["dask-gpulda report", "--evaluate-every 10", "dask-gpulda edit"], "lda."),
    ],
)
def test_advice_is_spelled_for_whatever_made_the_page(show, spelling, said, unsaid):
    page = show(page_of(model_of(ranked(["tide"])), spelling))
    page.fill("#name", "Sea")
    page.click("#download-edits")
    page.click("#curve-tab")
    text = page.inner_text("body")
    assert all(advice in text for advice in said)
    assert unsaid not in text


def test_groups_show_their_sizes_and_intervals_beside_the_overall_share(show, full):
    page = show(full, "#topic=2")
    groups = ["abcdefghij"[i] for i in np.argsort(-SHARES[:, 2])]
    assert page.locator("#groups tbody th").all_text_contents() == groups[:8]
    page.click("#all-groups")
    assert page.locator("#groups tbody th").all_text_contents() == groups
    first = page.locator("#groups tbody tr").first
    assert first.locator("td").all_text_contents() == ["", "99%", "50"]
    assert first.locator(".interval").get_attribute("aria-label") == "95% interval 89% to 110%"
    assert page.text_content("#overall") == f"overall {SHARES[:, 2].mean():.0%}"
    page.select_option("#order", label="In c")
    assert listed(page) == np.argsort(-SHARES[2]).tolist()


def test_time_has_trends_in_order_bands_gaps_and_no_headline_from_a_thin_day(show, full):
    page = show(full)
    assert page.locator("#spans > *").all_text_contents() == [
        *["2024-03-01 to 2024-03-02", "tide, ferry"],
        *["2024-03-11 to 2024-03-12", "ferry"],
    ]
    assert page.text_content("#course").startswith("No clear rise or fall")
    assert found(page, "#movers") == "Topic 2 “jury” rose. Topic 1 “Baking” fell."
    page.click("#show-trends")
    assert page.locator("#trends .figure").all_text_contents() == ["+30", "+1", "+0", "−20"]
    page.click("#trend-2")
    course = page.text_content("#course")
    assert course.startswith("Rose by 30 points along a straight line (95% interval +25 to +35).")
    assert f": {SHARES[:9, 2].max():.0%} (95%" in course and "03-12" not in course

    lines, bands = (
        [
            np.array([point.split(",") for point in one.get_attribute("points").split()], float)
            for one in shapes
        ]
        for shapes in (page.locator(f"#dates {shape}").all() for shape in ("polyline", "polygon"))
    )
    assert [len(line) for line in lines] == [4, 5]
    assert np.corrcoef(-np.vstack(lines)[:, 1], SHARES[:9, 2])[0, 1] == pytest.approx(1)
    assert (bands[0][:4, 1] < lines[0][:, 1]).all() and (bands[0][:3:-1, 1] > lines[0][:, 1]).all()
    page.hover("#dates .thin")
    assert page.text_content("#reading").endswith("; 2 documents)")


def test_the_page_says_which_topics_not_to_trust(show, full):
    page = show(full, "#topic=1")
    assert page.text_content("#trust").startswith(
        "Do not trust topic 2, which few of the fit's chains found. 1 other topic"
    )
    assert (page.text_content("#topic-stability"), page.is_visible("#doubt")) == ("100%", False)
    page.click("#show-doubtful")
    assert (listed(page), chosen(page)) == ([2, 0, 1, 3], 2)
    assert page.locator("#list .badge").all_text_contents() == ["unstable", "doubtful"]
    assert page.inner_text("#doubt").startswith("Do not trust this topic")


def test_a_variants_page_shows_its_labels_or_its_coefficients(show, texts):
    desks = pd.DataFrame({"desk": ["space", "sport", "food", "law"] * 60})
    options = {"max_iter": 20, "random_state": 0, "device": "cpu"}
    tagged = LabeledLDA(n_free=1, **options).fit(texts[:240], desks["desk"])
    page = show(tagged.report(X=texts), f"#topic={tagged.topic_names_.index('law')}")
    assert found(page, "#origin") == "This topic was fitted to the documents with the label “law”."
    assert page.locator("#trust").count() == 0
    page.click("#option-4")
    assert "belongs to no label" in page.text_content("#origin")

    varied = CovariateLDA(4, "desk", **options).fit(texts[:240], covariates=desks)
    topic = varied.top_words(1).index(["court"])
    page.goto("about:blank")
    page = show(varied.report(X=texts[:240], groups=desks), f"#topic={topic}")
    term, _, value = page.locator("#covariates tbody tr").first.locator("> *").all_text_contents()
    assert term == "desk[T.law]" and float(value) > 1


def test_documents_are_in_sight_on_a_laptop_and_labels_are_unlike_rows(show, full):
    page = show(full, width=1366, height=650)
    expect(page.locator("#documents blockquote").first).to_be_in_viewport(ratio=1)
    sources = page.locator("#documents .note").all_text_contents()
    assert sources == ["Row 0, labelled 7 · 50% this topic", "Row 1 · 50% this topic"]


def test_the_tree_folds_opens_topics_and_marks_a_branch_to_merge(show):
    pairs = [{f"w{topic % 4}": 50, f"own{topic}": 9 - topic} for topic in range(8)]
    page = show(page_of(model_of(pairs)), "#topic=3")
    page.click("#tree-tab")
    leaves = page.locator("#tree li:not([aria-expanded]) .number")
    assert leaves.all_text_contents() == ["3", "7"]
    page.focus("#tree")
    press(page, "ArrowDown")
    assert chosen(page) == 7
    press(page, "ArrowLeft", "ArrowLeft")
    assert leaves.count() == 0
    page.click("#merge-branch")
    assert page.text_content("#marked").startswith("Marked to merge with 3")
    while (folded := page.locator("#tree [aria-expanded=false]")).count():
        folded.first.click()
    assert sorted(leaves.all_text_contents()) == list("01234567")


def test_by_touch_a_reader_can_read_a_period_fold_the_tree_and_drop_a_topic(browser, show, full):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright's tap sends Firefox no event")
    page = show(full, **PHONE)
    page.tap("#trends-tab")
    page.tap("#trend-2")
    expect(page.locator("#topic-name")).to_be_in_viewport()
    page.tap("#dates .thin")
    assert page.text_content("#reading").startswith("2024-03-12: 99%")
    page.tap("#tree-tab")
    branch = page.locator("#tree [aria-expanded]").first
    was_open = branch.get_attribute("aria-expanded")
    branch.tap()
    assert branch.get_attribute("aria-expanded") != was_open
    page.tap("#drop")
    assert page.text_content("#marked span") == "Marked to drop."
    for target in ["#drop", "#unmark", "#tree-tab", "#tree li"]:
        assert page.locator(target).first.bounding_box()["height"] >= 36
    assert width_of(page) == PHONE["width"]


def test_the_accessibility_tree_names_every_control_and_gives_its_state(browser, show, full):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium gives Playwright its own accessibility tree")
    page = show(full, "#topic=1")
    page.click("#tree-tab")
    nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    heard = [
        (
            node["role"]["value"],
            node.get("name", {}).get("value", ""),
            {one["name"]: one["value"].get("value") for one in node.get("properties", [])},
        )
        for node in nodes
        if not node["ignored"]
    ]
    assert [role for role, name, state in heard if state.get("focusable") and not name] == []
    selected = [(role, name) for role, name, state in heard if state.get("selected")]
    assert ("tab", "Tree") in selected
    assert sorted(role for role, name in selected if "Baking" in name) == ["option", "treeitem"]
    regions = {name for role, name, _ in heard if role == "region"}
    assert regions == {"All topics", "How the topics relate", "Topic 1"}
    assert any(role == "treeitem" and "expanded" in state for role, _, state in heard)
    assert ("image", "Over time, by day") in [(role, name) for role, name, _ in heard]


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "light"), (390, "dark")])
def test_axe_finds_no_fault_of_accessibility(show, full, width, scheme):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    page = show(full, "#topic=99", width=width)
    page.emulate_media(color_scheme=scheme)
    page.fill("#search", "tide")
    if width == 390:
        for button in ["#tree-tab", "#drop", "#merge"]:
            page.click(button)
    results = axe.run(page)
    page.emulate_media(color_scheme="light")
    assert len(results.response["passes"]) > 20
    assert results.violations_count == 0, results.generate_report()


def test_rows_far_down_a_long_list_are_filled_when_they_are_reached(show):
    words = [f"w{topic}" for topic in range(1100)]
    page = show(page_of(TopicModel(sparse.eye(1100).tocsr(), np.ones(1100), 0.01, words)))
    page.focus("#list")
    press(page, "End")
    expect(page.locator("#option-1099 .label")).to_have_text("w1099")
    expect(page.locator("#option-1095 .label")).to_be_in_viewport()


def test_a_thousand_topics_can_be_ranked_searched_and_zoomed(show):
    rng = np.random.default_rng(0)
    cells = (5000 * rng.random(150_000) ** 3).astype(int), rng.integers(1000, size=150_000)
    counts = sparse.coo_matrix((rng.geometric(0.05, 150_000), cells)).toarray()
    words = np.array([f"w{column}" for column in range(len(counts))])
    html = page_of(TopicModel(sparse.csr_matrix(counts), np.ones(1000), 0.01, words.tolist()))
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
    expect(page.locator("#map .chosen text").first).to_have_text(str(chosen(page)))
    expect(page.locator("#map .chosen")).to_be_in_viewport()
    page.fill("#search", "absent")
    assert listed(page) == []
    assert found(page).startswith("No topic matches.")
