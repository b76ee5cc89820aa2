"""Naming topics in a browser, and taking them out of it."""

import csv
import io
import json

import numpy as np
import pytest

from dask_gpulda import editing
from tests.report.pages import by_groups, listed, model_of, page_of, press, ranked

MODEL = model_of(ranked(["tide", "ferry"], ["oven"], ["jury"]), given_names={1: "Baking"})
FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", '"=1"', "a;=1+1", "＝1"]


def names(page):
    return page.locator("#list .label").all_text_contents()


def test_a_new_name_is_shown_found_and_kept_for_this_model_alone(show, tmp_path):
    page = show(page_of(MODEL))
    assert names(page) == MODEL.names
    page.fill("#name", "")
    page.keyboard.type("Sea/air")
    press(page, "Enter")
    assert "Sea/air" in page.locator("#circle-0 text").all_text_contents()
    page.reload()
    assert names(page) == ["Sea/air", "Baking", "jury"]
    page.fill("#search", "sea")
    assert listed(page) == [0]
    press(page, "Escape")

    (tmp_path / "report.html").write_text(page_of(model_of(ranked(["moon"]))), encoding="utf-8")
    page.reload()
    assert names(page) == ["moon"]


def test_escape_cancels_a_rename(show):
    page = show(page_of(MODEL), "#topic=1")
    for typed, keys, name in [
        ("Bread", ["Escape"], "Baking"),
        ("Cake", ["Enter", "x", "Escape"], "Cake"),
    ]:
        page.fill("#name", typed)
        press(page, *keys)
        assert page.input_value("#name") == names(page)[1] == name


def warns_on_leaving(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_edits_are_warned_of_until_downloaded_and_the_model_takes_the_file(
    show, download, model, tmp_path
):
    page = show(model.report())
    page.click("#download-edits")
    assert "There are no edits" in page.text_content("#notice")
    assert not warns_on_leaving(page)
    for topic, name in [(0, "Sjöfart"), (1, "Bread"), (1, " "), (2, ' "法" ')]:
        page.click(f"#option-{topic}")
        page.fill("#name", name)
    for topic, partner in [(3, 1), (0, 3)]:
        page.click(f"#option-{topic}")
        page.click("#merge")
        page.select_option("#partner", str(partner))
        page.click("#mark-merge")
    page.click("#option-1")
    page.click("#drop")
    assert warns_on_leaving(page) and "until you download" in page.text_content("#unsaved")

    file, content = download("#download-edits")
    assert not warns_on_leaving(page) and page.text_content("#unsaved") == ""
    edits = json.loads(content)
    assert edits.pop("model").startswith(page.text_content("#identity"))
    names = {"0": "Sjöfart", "2": '"法"'}
    assert edits == {"version": 1, "names": names, "merge": [[0, 3]], "drop": [1]}
    (tmp_path / file).write_bytes(content)
    assert editing.apply(model, tmp_path / "topic-edits.json").topic_names_ == ["Sjöfart", '"法"']
    page.click("#unmark")
    assert warns_on_leaving(page)


def test_the_csv_file_and_the_copied_table_hold_every_topic_and_no_formula(show, download):
    model = model_of(
        ranked(*([formula, "größe"] for formula in FORMULAS)),
        given_names={**dict(enumerate(FORMULAS)), 0: 'Oil, "crude"\tand\ngas'},
        stability=np.full(7, 0.5),
    )
    by_group = by_groups(["=north"], 3, [np.arange(7) / 21])
    page = show(page_of(model, coherence=np.full(7, -0.25), by_group=by_group))
    page.fill("#search", "topic 2")
    file, content = download("#download-topics")
    assert (file, content[:3]) == ("topics.csv", b"\xef\xbb\xbf")
    header, *rows = table = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
    assert header[:6] == ["topic", "name", "share", "coherence", "stability", "words"]
    assert header[6:] == ["share in =north"]
    assert rows[0][1] == 'Oil, "crude" and gas'
    safe = ["'=1+1", "'+1", "'-1", "'@SUM(A1)", '\'"=1"', "a;'=1+1", "'＝1"]
    assert [row[5] for row in rows] == [f"{word}, größe" for word in safe]
    assert [row[1] for row in rows[1:]] == safe[1:]
    figures = np.array([[row[0], *row[2:5], row[6]] for row in rows], float)
    expected = [range(7), model.shares, [-0.25] * 7, [0.5] * 7, np.arange(7) / 21]
    np.testing.assert_allclose(figures.T, expected, atol=1e-4)

    page.click("#copy-topics")
    assert page.text_content("#notice") == "Copied 7 topics."
    page.evaluate("""() => document.onpaste = ({ clipboardData }) => {
      window.pasted = ["text/plain", "text/html"].map((type) => clipboardData.getData(type));
    }""")
    page.focus("#search")
    press(page, "ControlOrMeta+v")
    text, markup = page.evaluate("pasted")
    assert list(csv.reader(io.StringIO(text), delimiter="\t")) == table
    assert markup.count("</tr>") == len(table)


def test_paper_has_every_topic_with_its_bars(show, browser):
    if browser.browser_type.name != "chromium":
        pytest.skip("Playwright prints only in Chromium")
    pypdf = pytest.importorskip("pypdf")
    topics = [{f"t{topic}w{rank}": 20 - rank for rank in range(12)} for topic in range(40)]
    page = show(page_of(model_of(topics)))
    page.fill("#name", "Renamed")
    page.fill("#search", "t0w0")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf())).pages
    text = " ".join(sheet.extract_text() for sheet in sheets).split()
    assert "Renamed" in text
    assert {f"t{topic}w{rank}" for topic in range(40) for rank in range(10)} <= set(text)
    # Browsers leave backgrounds, of which the bars are made, off the paper unless told otherwise.
    fills = sum(op == b"f" for sheet in sheets for _, op in sheet.get_contents().operations)
    assert fills >= 40 * 10
