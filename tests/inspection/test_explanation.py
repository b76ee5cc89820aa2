"""`explain`, its view in a notebook, and the subcommand."""

import io
import json
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, default_vectorizer, inspection
from dask_gpulda.cli import explain as explain_command
from dask_gpulda.errors import InputError
from tests.cli.conftest import command

WORDS = ["rocket", "orbit", "mix", "bread", "olive oil", "unsubscribe"]
WEIGHTS = [[50, 40, 10, 0, 0, 0], [0, 0, 12, 48, 40, 0], [0, 0, 0, 0, 0, 100]]
TEXT = "<p>The Rocket &amp; its orbit:</p> mix rye, olive\noil. Rocket! Unsubscribe"


@pytest.fixture
def lda():
    model = LDA.from_topic_word(WEIGHTS, WORDS, 0.1, vectorizer=default_vectorizer(stop_words="en"))
    return model.set_topic_names({0: "Space", 1: "Food", 2: "Footer"})


def test_each_term_has_its_place_its_status_and_its_topic(lda):
    found = inspection.explain(lda, TEXT)
    assert list(found.columns[:5]) == ["start", "end", "term", "topic", "probability"]
    assert [TEXT[row.start : row.end] for row in found.itertuples()] == found["text"].tolist()
    assert found[["text", "status"]].assign(name=found["name"].fillna("")).values.tolist() == [
        ["The", "stop word", ""],
        ["Rocket", "known", "Space"],
        ["its", "stop word", ""],
        ["orbit", "known", "Space"],
        ["mix", "known", "Space"],
        ["rye", "unknown", ""],
        ["olive\noil", "known", "Food"],
        ["Rocket", "known", "Space"],
        ["Unsubscribe", "known", "Footer"],
    ]
    assert found["probability"].isna().equals(found["status"] != "known")


@pytest.mark.parametrize(("text", "topic"), [("rocket orbit mix", 0), ("bread bread mix", 1)])
def test_a_tokens_topic_follows_from_the_shares_of_transform(lda, text, topic):
    word_probs = lda.components_ / lda.components_.sum(axis=1, keepdims=True)
    (shares,) = lda.transform([text])
    weights = shares * word_probs[:, WORDS.index("mix")]
    found = inspection.explain(lda, text)
    assert found["topic"].iloc[-1] == topic
    assert found["probability"].iloc[-1] == pytest.approx(weights[topic] / weights.sum(), rel=1e-5)
    assert found.topics["share"].tolist() == pytest.approx([shares[topic]], rel=1e-6)


def test_a_dropped_topic_keeps_its_words_from_the_others(lda):
    found = inspection.explain(lda.model_.dropping(1), TEXT)
    last = found.iloc[-1]
    assert last["status"] == "dropped" and pd.isna(last["topic"]) and pd.isna(last["probability"])
    assert found.topics["name"].tolist() == ["Space", "Food"]
    assert found.topics["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize("text", ["", "?!", "the rye"])
def test_a_text_with_no_known_word_has_no_topic(lda, text):
    found = inspection.explain(lda, text)
    assert found["topic"].isna().all() and "No word of this text" in found._repr_html_()


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_the_whole_text_as_text(lda):
    lda.set_topic_names({0: '"><img src=x onerror=1>'})
    text = f"<script>go()</script> 東京都 {TEXT}"
    found = pickle.loads(pickle.dumps(inspection.explain(lda, text)))
    page = Page(found._repr_html_())
    assert page.text.endswith(text) and "<img src" in page.text
    assert page.tags == {"div", "p", "span", "class", "style", "title"}
    assert found._repr_html_().count("#e69f00") == 5  # the key, and four words
    assert "<table" in found[found["status"] == "known"]._repr_html_()


def test_what_cannot_be_explained_is_named(lda):
    with pytest.raises(InputError, match="one document as a string, not list"):
        inspection.explain(lda, [TEXT])
    with pytest.raises(InputError, match="fitted on counts"):
        inspection.explain(LDA.from_topic_word(np.eye(2), None), TEXT)
    with pytest.raises(InputError, match="must be a fitted LDA"):
        inspection.explain(LDA(), TEXT)


def test_the_command_prints_or_writes_the_same_rows(lda, tmp_path):
    lda.save(tmp_path / "model")
    expected = inspection.explain(lda, TEXT)
    rows = json.loads(command("explain", tmp_path / "model", TEXT, "--json").stdout)
    assert [row["topic"] for row in rows] == [None, 0, None, 0, 0, None, 1, 0, 2]
    command("explain", tmp_path / "model", TEXT, "--out", tmp_path / "words.csv")
    assert pd.read_csv(tmp_path / "words.csv")["term"].tolist() == expected["term"].tolist()
    printed = command("explain", tmp_path / "model", TEXT).stdout.splitlines()
    assert printed[1].split()[:2] == ["0", "Space"] and len(printed) == 4 + 1 + 10


def test_a_terminal_gets_colours_and_no_control_character_of_the_text(lda, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr("sys.stdout", shown := io.StringIO())
    explain_command._print_in_colour(inspection.explain(lda, "rocket \x1b]0;title\x07 [red]"))
    assert "mrocket\x1b[0m" in shown.getvalue() and "\x1b]" not in shown.getvalue()
    assert "\x07" not in shown.getvalue()
