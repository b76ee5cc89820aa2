"""A command that is run again does no work twice, and loses no model."""

import os
import shutil

import pandas as pd
import pytest

from dask_gpulda import LDA
from dask_gpulda.cli import ledger
from tests.cli.conftest import QUICK, command, contents, documents, write_table


def tokens(model):
    return LDA.load(model).word_topic_.sum()


@pytest.fixture
def fit(tmp_path):
    """The arguments of a fit, already run, of 400 tokens in data/ to model/."""
    write_table(tmp_path / "data/monday.csv")
    arguments = ("fit", tmp_path / "data", "--out", tmp_path / "model", "--topics=2", *QUICK)
    command(*arguments)
    return arguments


@pytest.fixture
def update(fit, tmp_path):
    model = tmp_path / "model"
    return ("update", model, tmp_path / "data", "--out", model, "--device=cpu")


def test_the_same_fit_is_not_done_again(fit, tmp_path):
    before = contents(tmp_path / "model")
    result = command(*fit, "--overwrite", "--partition-size=1MB", "--checkpoint-every=5s")
    assert "Nothing to do" in result.stderr
    assert "Device" not in result.stderr
    assert contents(tmp_path / "model") == before


@pytest.mark.parametrize("change", ["--seed=1", "--min-df=2", "--header", "new file", "new rows"])
def test_another_fit_replaces_the_model_only_when_asked(fit, tmp_path, change):
    if change.startswith("--"):
        fit = (*fit, change)
    else:
        write_table(
            tmp_path / f"data/{'tuesday' if change == 'new file' else 'monday'}.csv", seed=1
        )
    before = contents(tmp_path / "model")
    assert "--overwrite" in command(*fit, code=5).stderr
    assert contents(tmp_path / "model") == before
    assert "Saved" in command(*fit, "--overwrite").stderr
    assert "Nothing to do" in command(*fit).stderr


def test_update_counts_each_file_once_and_keeps_topic_numbers(update, tmp_path):
    topics = list(map(set, LDA.load(tmp_path / "model").top_words(6)))
    assert "Nothing to add" in command(*update).stderr
    for day, name in enumerate(["tuesday", "wednesday"], 1):
        write_table(tmp_path / f"data/{name}.csv", count=10, seed=day)
        command(*update)
        assert "Nothing to add" in command(*update).stderr
        assert tokens(tmp_path / "model") == 400 + 100 * day
    assert list(map(set, LDA.load(tmp_path / "model").top_words(6))) == topics


def test_a_file_that_was_fetched_again_or_renamed_is_not_counted_again(update, tmp_path):
    os.utime(tmp_path / "data/monday.csv", (1, 1))
    shutil.copy(tmp_path / "data/monday.csv", tmp_path / "data/monday (1).csv")
    assert "monday (1).csv, a copy of" in command(*update).stderr
    assert tokens(tmp_path / "model") == 400


def test_a_counted_file_that_has_changed_is_counted_only_when_asked(update, tmp_path):
    write_table(tmp_path / "data/monday.csv", count=10, seed=1)
    assert "monday.csv has changed" in command(*update, code=2).stderr
    for _ in range(2):
        command(*update, "--count-changed")
        assert tokens(tmp_path / "model") == 500


def test_update_to_a_new_folder_is_done_once_and_leaves_the_old_model(fit, tmp_path):
    batch = write_table(tmp_path / "tuesday.parquet", count=10, seed=1)
    before = contents(tmp_path / "model")
    update = ("update", tmp_path / "model", batch, "--out", tmp_path / "new", "--device=cpu")
    command(*update, "--decay=0.5")
    assert "Nothing to do" in command(*update, "--decay=0.5").stderr
    assert "--overwrite" in command(*update, code=5).stderr
    assert tokens(tmp_path / "new") == pytest.approx(300)
    assert contents(tmp_path / "model") == before


def test_a_model_from_python_is_updated_and_keeps_its_metadata(tmp_path):
    model = tmp_path / "model"
    LDA(2, max_iter=10, device="cpu").fit(documents(40)).save(model, metadata={"owner": "me"})
    (tmp_path / "new.txt").write_text("violin rocket\n" * 10)
    for _ in range(2):
        command("update", model, tmp_path / "new.txt", "-o", model, "--grow-vocabulary", *QUICK)
    lda = LDA.load(model)
    assert "violin" in lda.vocabulary_
    assert lda.word_topic_.sum() == 420
    assert lda.metadata_["owner"] == "me"


def test_a_change_in_the_middle_of_a_large_file_is_seen(update, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "_PIECE_BYTES", 2**16)
    large = tmp_path / "data/large.csv"
    padding = "0 " * 40_000
    large.write_text(f"id,text\n1,{padding}\n2,comet\n3,{padding}\n")
    command(*update)
    large.write_text(large.read_text().replace("comet", "flour"))
    assert "large.csv has changed" in command(*update, code=2).stderr


def test_two_new_copies_are_counted_once_and_the_models_total_is_logged(update, tmp_path):
    write_table(tmp_path / "data/b.csv", count=10, seed=1)
    shutil.copy(tmp_path / "data/b.csv", tmp_path / "data/c.csv")
    log = command(*update).stderr
    assert "c.csv, a copy of" in log and "500 tokens, 100 of them new" in log
    assert "Nothing to add" in command(*update).stderr
    assert tokens(tmp_path / "model") == 500


def test_compacted_files_are_refused_unless_they_are_to_be_counted_again(update, tmp_path):
    pd.read_csv(tmp_path / "data/monday.csv")[::-1].to_parquet(tmp_path / "data/all.parquet")
    (tmp_path / "data/monday.csv").unlink()
    assert "about 100%" in command(*update, code=2).stderr
    assert tokens(tmp_path / "model") == 400
    command(*update, "--count-again")
    assert tokens(tmp_path / "model") == 800


def test_the_record_outlasts_an_update_in_python_and_new_metadata(fit, update, tmp_path):
    lda = LDA.load(tmp_path / "model").partial_fit(documents(10, seed=1))
    lda.save(tmp_path / "model")
    assert "other files or settings" in command(*fit, code=5).stderr
    lda.save(tmp_path / "model", metadata={"owner": "me"})
    assert "Nothing to add" in command(*update).stderr
    write_table(tmp_path / "data/tuesday.csv", count=10, seed=1)
    assert "already counted" in command(*update, code=2).stderr


def meanwhile(monkeypatch, method, *arguments):
    """Have another command run when `LDA` is next in that method."""
    original = getattr(LDA, method)

    def overtaken(*own, **options):
        monkeypatch.setattr(LDA, method, original)
        command(*arguments)
        return original(*own, **options)

    monkeypatch.setattr(LDA, method, overtaken)


def test_no_change_in_place_undoes_another(fit, update, tmp_path, monkeypatch):
    model = tmp_path / "model"
    write_table(tmp_path / "data/tuesday.csv", count=10, seed=1)
    for number, in_place in enumerate([update, (*fit, "--start-from", model)]):
        meanwhile(monkeypatch, "save", "name", model, f"--set={number}=Kept")
        assert "another run" in command(*in_place, code=5).stderr
    meanwhile(monkeypatch, "save", *update)
    assert "another run" in command("name", model, "--set=0=Lost", code=5).stderr
    assert (LDA.load(model).topic_names_, tokens(model)) == (["Kept", "Kept"], 500)


def test_of_two_fits_at_once_the_later_replaces_nothing_unasked(fit, tmp_path, monkeypatch):
    for rival, code in (("--seed=0", 0), ("--seed=1", 5)):
        shutil.rmtree(tmp_path / "model")
        meanwhile(monkeypatch, "save", *fit, rival)
        command(*fit, code=code)
    assert LDA.load(tmp_path / "model").seed_ == 1


def test_a_fit_is_done_again_when_the_model_that_it_starts_from_has_changed(fit, tmp_path):
    again = ("fit", tmp_path / "data", "-o", tmp_path / "new", "--start-from", tmp_path / "model")
    command(*again, *QUICK)
    command("name", tmp_path / "model", "--set=0=Renamed")
    assert "--overwrite" in command(*again, *QUICK, code=5).stderr
