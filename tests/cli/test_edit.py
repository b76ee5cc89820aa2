"""`edit`, `hierarchy`, `transform --details` and `drift --check`."""

import json

import numpy as np
import pandas as pd

from dask_gpulda import LDA
from dask_gpulda.model.identity import identity
from tests.cli.conftest import command, contents, write_table


def test_edits_follow_each_other_and_say_what_became_of_each_number(model, table, tmp_path):
    one, two, three = (tmp_path / name for name in "123")
    printed = command(
        "edit", model, table, "--split-topic", 0, "--device", "cpu", "--out", one
    ).stdout
    assert printed.startswith("0 was a part of 0: ") and "\n2 was a part of 0: " in printed
    first, _ = json.loads(command("hierarchy", one, "--json").stdout)
    assert (first["topics_left"], first["topic"], first["other_topic"]) == (2, 0, 2)
    assert command("edit", one, "--reduce", 2, "--out", two).stdout.startswith("0 was 0 + 2: ")
    assert (LDA.load(two).word_topic_ != LDA.load(model).word_topic_).nnz == 0
    names = LDA.load(one).topic_names_
    for merge, drop in (("0, 2", 1), (f"{names[0]} + {names[2]}", names[1])):
        command("edit", one, "--merge", merge, "--drop", drop, "--out", three, "--overwrite")
        assert (LDA.load(three).origins_, LDA.load(three).model_.n_dropped) == ([[0, 2]], 1)


def test_a_file_of_edits_is_applied_once(model, tmp_path):
    lda, folder, file = LDA.load(model), tmp_path / "model", tmp_path / "topic-edits.json"
    lda.save(folder)
    edits = {"version": 1, "model": identity(lda.model_), "names": {"1": "Food"}, "drop": [0]}
    file.write_text(json.dumps(edits), encoding="utf-8-sig")
    assert "--overwrite" in command("edit", folder, file, "--out", folder, code=5).stderr
    command("edit", folder, file, "--out", folder, "--overwrite")
    assert LDA.load(folder).topic_names_ == ["Food"]
    before = contents(folder)
    refused = command("edit", folder, file, "--out", folder, "--overwrite", code=2)
    assert "was made for the model" in refused.stderr and contents(folder) == before


def test_a_wrong_edit_names_its_cause(model, table, tmp_path):
    for arguments, cause in [
        ([], "one of these at a time"),
        (["--drop", 0, "--reduce", 1], "one of these at a time"),
        (["--split-topic", 0], "give INPUT"),
        (["--merge", "0,5"], "they are 0 to 1, named 0 '"),
        ([table], "corpus.csv"),
    ]:
        assert cause in command("edit", model, *arguments, "--out", tmp_path / "m", code=2).stderr
    assert not (tmp_path / "m").exists()


def test_check_exits_with_6_on_an_alarm(model, tmp_path):
    usual, strange = write_table(tmp_path / "usual.csv", seed=1), tmp_path / "strange.csv"
    pd.DataFrame({"text": ["judge jury verdict appeal rocket"] * 30}).to_csv(strange, index=False)
    assert command("drift", model, usual, "--check").stdout.endswith("No alarm.\n")
    assert "Alarm: 80.0% of the average" in command("drift", model, strange).stdout
    assert json.loads(command("drift", model, strange, "--check", "--json", code=6).stdout)[
        "alarms"
    ]
    command("transform", model, strange, "--details", "--out", tmp_path / "out.csv")
    details = pd.read_csv(tmp_path / "out.csv").iloc[0, -3:]
    assert details.to_dict() == {"tokens": 5, "known_share": 0.2, "outlier": True}


def test_an_imported_model_is_given_a_baseline(model, table, tmp_path):
    lda = LDA.load(model)
    LDA.from_topic_word(np.array(lda.components_), lda.vocabulary_).save(tmp_path)
    assert "has no baseline" in command("drift", tmp_path, table, "--check", code=2).stderr
    command("edit", tmp_path, table, "--baseline", "--out", tmp_path, "--overwrite")
    command("drift", tmp_path, table, "--check")
