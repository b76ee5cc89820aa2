"""The command fits models with labels and with covariates, and uses them."""

import json

import numpy as np
import pandas as pd
import pytest

from dask_gpulda import LDA, CovariateLDA
from tests.cli.conftest import QUICK, command, documents


def posts(path, seed=0):
    texts = documents(40, seed)
    texts[3] = "..."
    table = pd.DataFrame({"id": range(40), "text": texts, "desk": ["space", "food"] * 20})
    table.assign(tags=["Space; Science", "Baking"] * 20, year=table["id"] // 4 + 2000).to_csv(
        path, index=False
    )
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    table = posts(folder / "posts.csv")
    labels = "--labels=tags", "--label-separator=;", "--topics-per-label=2", "--free-topics=1"
    command("fit", table, "--out", folder / "tagged", *labels, *QUICK)
    formula = "--formula=desk + year", "--coef-scale=2", "--seed-words=Space=rocket,orbit"
    command("fit", table, "--out", folder / "varied", "--topics=2", *formula, *QUICK)
    return folder


def test_a_labelled_model_suggests_labels_and_takes_updates(folder, tmp_path):
    assert LDA.load(folder / "tagged").topic_labels_[::2] == ["Baking", "Science", "Space", None]
    out = tmp_path / "labels.csv"
    command("predict", folder / "tagged", folder / "posts.csv", "--keep=id", "--out", out)
    found = pd.read_csv(out)
    assert found.columns.tolist() == ["id", "label", "probability"]
    assert found["label"].isna().tolist() == found["probability"].isna().tolist()
    assert found.index[found["label"] != "Baking"].tolist() == sorted([3, *range(0, 40, 2)])

    update = "update", folder / "tagged", posts(tmp_path / "new.csv", 1), "--out", tmp_path / "m"
    assert "--labels must name" in command(*update, code=2).output
    command(*update, "--labels=tags", "--label-separator=;", *QUICK)
    assert LDA.load(tmp_path / "m").word_topic_.sum() == 2 * 390


def test_a_kept_column_may_be_called_label(folder, tmp_path):
    table, out = tmp_path / "posts.csv", tmp_path / "labels.csv"
    pd.DataFrame({"text": documents(4), "label": "old"}).to_csv(table, index=False)
    command("predict", folder / "tagged", table, "--keep=label", "--out", out)
    assert pd.read_csv(out).columns.tolist() == ["kept_label", "label", "probability"]


def test_at_refuses_a_column_that_the_formula_lacks(folder):
    at = "--at=desk=food", "--at=year=2003", "--at=yaer=2004"
    assert "'yaer'" in command("coefficients", folder / "varied", *at, code=2).output


def test_transform_reads_the_formulas_columns_where_a_file_has_them(folder, tmp_path):
    lda, table = CovariateLDA.load(folder / "varied"), pd.read_csv(folder / "posts.csv").drop(3)
    assert (lda.coef_scale, lda.topic_names_[0]) == (2, "Space")
    for name, columns, covariates in [("a", table.columns, table), ("b", ["id", "text"], None)]:
        table[columns].to_csv(source := tmp_path / f"{name}.csv", index=False)
        out = tmp_path / f"{name}.parquet"
        said = command("transform", folder / "varied", source, "--keep=id", "--out", out).output
        assert ("without covariates" in said) == (covariates is None)
        found = pd.read_parquet(out)
        assert found.columns.tolist() == ["id", "top_topic", "topic_0", "topic_1"]
        assert np.array_equal(
            found.iloc[:, 2:], lda.transform(table["text"], covariates=covariates)
        )


def test_coefficients_lists_them_or_the_shares_that_they_give(folder):
    lda = LDA.load(folder / "varied")
    listed = pd.DataFrame(json.loads(command("coefficients", folder / "varied", "--json").stdout))
    listed = listed.pivot(index="term", columns="topic", values="coefficient")
    assert listed.loc[lda.coef_.index].to_numpy() == pytest.approx(lda.coef_.to_numpy())
    at = "--at=desk=space", "--at=year=2003", "--json"
    shares = json.loads(command("coefficients", folder / "varied", *at).stdout)
    assert shares[0]["name"] == "Space" and shares[0]["share"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit posts.csv --out m --labels=tags --topics=3", "--free-topics"),
        ("fit posts.csv --out m --labels=tags --chains=3", "--chains must be 1"),
        ("fit posts.csv --out m --labels=tags --formula=year", "not both"),
        ("fit posts.csv --out m --labels=tag", "'tags'"),
        ("fit posts.csv --out m --free-topics=2", "need --labels"),
        ("fit posts.csv --out m --label-separator=;", "needs --labels"),
        ("fit posts.csv --out m --coef-scale=2", "needs --formula"),
        ("fit posts.csv --out m --formula=year --topics=auto", "needs a number of topics"),
        ("update varied posts.csv --out m", "--start-from"),
        ("predict varied posts.csv --out m.csv", "has no labels"),
        ("coefficients tagged", "has no covariates"),
        ("coefficients varied --at=desk=space", "'year'"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    assert message in command(*arguments.split(), code=2).output
