"""A command that is run again does no work twice, and loses no model."""

import json
import os
import shutil
from pathlib import Path

import pytest

from dask_gpulda import LDA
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


def test_an_update_does_not_undo_another_that_ran_meanwhile(update, tmp_path, monkeypatch):
    write_table(tmp_path / "data/tuesday.csv", count=10, seed=1)
    other = write_table(tmp_path / "other.csv", count=20, seed=2)
    partial_fit = LDA.partial_fit

    def overtaken(*arguments, **options):
        monkeypatch.setattr(LDA, "partial_fit", partial_fit)
        command("update", tmp_path / "model", other, "--out", tmp_path / "model", "--device=cpu")
        return partial_fit(*arguments, **options)

    monkeypatch.setattr(LDA, "partial_fit", overtaken)
    assert "another run" in command(*update, code=5).stderr
    command(*update)
    assert tokens(tmp_path / "model") == 700


def test_what_release_1_recorded_is_still_recognised(tmp_path):
    """The settings and digests below are those that release 1 wrote for these commands."""
    corpus, model, updated = tmp_path / "a.csv", tmp_path / "model", tmp_path / "updated"
    corpus.write_bytes(b"text\nrocket orbit comet\noven flour dough\n")
    stamp = {"url": str(corpus), "size": 41, "version": str(corpus.stat().st_mtime)}
    files = [{**stamp, "digest": "f3ac48d043b42b7bd32f7603"}]
    fitted = json.loads("""{
        "max_iter": 30, "random_state": 0, "evaluate_every": 20, "n_components": 10,
        "learning_method": "gibbs", "doc_topic_prior": null, "topic_word_prior": null,
        "seed_words": null, "device": "cpu", "reading": {},
        "text": {
            "stop_words": "auto", "extra_stop_words": null, "min_df": "auto", "max_df": "auto",
            "max_features": 100000, "lowercase": true, "strip_accents": null, "normalize": true,
            "keep_marks": true, "cjk_bigrams": true, "drop_numbers": true, "ngram_range": [1, 1],
            "tokenizer": null
        }
    }""")
    added = {"decay": 1.0, "grow_vocabulary": False, "reading": {}}
    added["model"] = "6dd420f026b5add3523e9c0b"
    released = Path(__file__).parents[1] / "fixtures/model-1"
    for folder, settings in ((model, fitted), (updated, added)):
        LDA.load(released).save(folder, metadata={"runs": [{"settings": settings, "files": files}]})
    assert "Nothing to do" in command("fit", corpus, "--out", model, *QUICK).stderr
    assert "Nothing to do" in command("update", released, corpus, "--out", updated).stderr
