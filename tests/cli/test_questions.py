"""The commands that answer with a table give the library's answer, with users' text as text."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA
from tests.cli.conftest import BAKING, QUICK, command, contents, documents

FORMULA = "=HYPERLINK(1) rocket\n\x1b[2J orbit"
QUOTED = FORMULA.replace("\n", " ")


def answer(*arguments):
    return json.loads(command(*arguments, "--json", "--device=cpu").stdout)


@pytest.fixture(scope="module")
def news(tmp_path_factory):
    """Space in January and baking in February, and last a story with no known word."""
    path = tmp_path_factory.mktemp("news") / "news.parquet"
    columns = {
        "text": [FORMULA, *documents(6)[1:], "violin violin cello"],
        "desk": ["@science", "food"] * 3 + ["food"],
        "day": ["05/01/2024", "05/02/2024"] * 3 + ["06/02/2024"],
    }
    pd.DataFrame(columns).to_parquet(path)
    return path


@pytest.fixture
def named(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "named")
    command("name", copy, "--set", "0==Space", "--set", "1=Säkerhet")
    return copy


def test_an_empty_topic_is_said_to_be_empty(tmp_path):
    LDA.from_topic_word([[5, 1], [0, 0]], ["tide", "oven"]).save(tmp_path)
    assert command("topics", tmp_path).stdout.splitlines()[2].split() == ["1", "0.0%", "(empty)"]
    listed = json.loads(command("topics", tmp_path, "--json").stdout)
    assert [(topic["empty"], topic["words"]) for topic in listed][1] == (True, [])
    assert not listed[0]["empty"]


def test_the_reports_names_are_applied_and_nothing_else_changes(model, named, tmp_path):
    (tmp_path / "names.json").write_text('{"1": "Bröd"}', encoding="utf-8-sig")
    command("name", named, tmp_path / "names.json")
    before, after = LDA.load(model), LDA.load(named)
    assert after.topic_names_ == ["=Space", "Bröd"]
    assert after.metadata_ == before.metadata_
    np.testing.assert_array_equal(after.components_, before.components_)
    assert "  Bröd: " in command("topics", named).stdout
    command("name", named, "--set", "1=")
    assert LDA.load(named).topic_names_ == ["=Space", before.topic_names_[1]]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ('{"0": "Oil", "2": "Gas"}', "no topic '2'"),
        ('{"0": 5}', "must be text"),
        ('["Oil", "Gas"]', "by topic number"),
        ("0,Oil", "names.json cannot be read"),
    ],
)
def test_bad_names_leave_the_model_as_it_was(named, tmp_path, names, cause):
    (tmp_path / "names.json").write_text(names)
    before = contents(named)
    assert cause in command("name", named, tmp_path / "names.json", code=2).stderr
    assert contents(named) == before


def test_transform_heads_columns_with_names_on_request(named, news, tmp_path):
    command("transform", named, news, "--names", "--out", tmp_path / "out.csv", "--device=cpu")
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["top_topic", "'=Space", "Säkerhet"]


def test_typical_documents_stay_text_on_a_terminal_and_in_a_spreadsheet(named, news, tmp_path):
    rows = answer("typical", named, news)
    assert {row["document"] for row in rows if row["topic"] == 0} >= {0, 2, 4}
    assert [row["document"] % 2 for row in rows if row["rank"] == 1] == [0, 1]
    assert QUOTED in [row["text"] for row in rows]

    printed = command("typical", named, news, "--device=cpu").stdout
    assert len(printed.splitlines()) == 1 + len(rows)
    assert r"=HYPERLINK(1) rocket \x1b[2J orbit" in printed

    out = tmp_path / "typical.csv"
    assert command("typical", named, news, "--out", out, "--device=cpu").stdout == ""
    assert f"'{QUOTED}" in pd.read_csv(out)["text"].tolist()
    assert set(pd.read_csv(out)["name"]) == {"'=Space", "Säkerhet"}
    assert "Device" not in command("typical", named, news, "--out", out, code=5).stderr


def test_similar_documents_share_the_texts_topic(model, news):
    rows = answer("similar", model, news, "--to", "oven flour", "-n", 3)
    assert {row["document"] for row in rows} == {1, 3, 5}
    assert all(set(row["text"].split()) <= set(BAKING) for row in rows)
    assert "no word" in command("similar", model, news, "--to=cello", code=2).stderr


def test_shares_by_counts_documents_with_no_known_word_apart(named, news, tmp_path):
    by = ("shares-by", named, news, "--groups=desk", "--dates=day")
    assert "--date-format" in command(*by, "--device=cpu", code=2).stderr
    by = (*by, "--date-format=%d/%m/%Y")
    rows = pd.DataFrame(answer(*by))
    assert rows.iloc[:, :4].to_numpy().tolist() == [
        ["2024-01", "@science", 3, 0],
        ["2024-02", "food", 3, 1],
    ]
    baking = LDA.load(named).set_params(device="cpu").transform(documents(6)[1::2]).mean(axis=0)
    np.testing.assert_allclose(rows[["topic_0", "topic_1"]].iloc[1], baking, atol=1e-6)

    out = tmp_path / "shares.csv"
    command(*by, "--period=year", "--names", "--out", out, "--device=cpu")
    assert list(written := pd.read_csv(out))[-2:] == ["'=Space", "Säkerhet"]
    assert written[["day", "desk"]].to_numpy().tolist() == [[2024, "'@science"], [2024, "food"]]
    assert "% Säkerhet;" in command(*by, "--device=cpu").stdout.splitlines()[2]
    assert "--groups" in command("shares-by", named, news, code=2).stderr


def test_the_report_shows_groups_and_dates(model, news, tmp_path):
    out = tmp_path / "report.html"
    by = ("--groups=desk", "--dates=day", "--date-format=%d/%m/%Y", "--out", out)
    assert "INPUT" in command("report", model, *by, code=2).stderr
    command("report", model, news, *by, "--device=cpu")
    page = out.read_text(encoding="utf-8")
    assert "@science" in page
    assert "2024-02-05" in page


@pytest.mark.parametrize(("measure", "window"), [("u_mass", None), ("c_npmi", 3), ("c_v", None)])
def test_coherence_is_the_librarys(model, table, measure, window):
    windowed = [f"--window={window}"] if window else []
    rows = answer("coherence", model, table, "--measure", measure, "--words=4", *windowed)
    lda = LDA.load(model).set_params(device="cpu")
    expected = lda.coherence(documents(40), measure, 4, window=window)
    np.testing.assert_allclose([row["coherence"] for row in rows], expected, atol=1e-9)


def test_drift_names_unknown_words_even_if_none_is_known(model, tmp_path):
    (tmp_path / "new.txt").write_text("rocket orbit comet violin\nviolin cello launch planet\n")
    found = answer("drift", model, tmp_path / "new.txt")
    assert found["unknown_share"] == pytest.approx(3 / 8)
    assert found["unknown_words"] == ["violin", "cello"]
    assert found["topics"][0]["change"] > 0.4
    assert "37.5%" in command("drift", model, tmp_path / "new.txt", "--device=cpu").stdout

    (tmp_path / "new.txt").write_text("violin cello\n")
    found = answer("drift", model, tmp_path / "new.txt")
    assert (found["unknown_share"], found["perplexity"], found["without_topic"]) == (1, None, 1)


def test_match_pairs_topics_whatever_their_numbers(model, table, tmp_path):
    command("fit", table, "--out", tmp_path, "--topics=2", "--seed-words=1=rocket,orbit", *QUICK)
    rows = json.loads(command("match", model, tmp_path, "--json").stdout)
    assert [(row["topic"], row["other_topic"]) for row in rows] == [(0, 1), (1, 0)]
    assert min(row["similarity"] for row in rows) > 0.95
