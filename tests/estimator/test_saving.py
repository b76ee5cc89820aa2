"""Saved models."""

import copy
import dataclasses
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from dask_gpulda import LDA, CountVectorizer
from dask_gpulda.base import storage
from dask_gpulda.errors import InputError, StorageError
from dask_gpulda.estimator import saving
from dask_gpulda.model import encoding
from dask_gpulda.model.identity import identity
from tests.corpora import same_model, texts, zipfian

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def lda():
    return LDA(3, max_iter=10, evaluate_every=5, random_state=0, device="cpu").fit(texts())


@pytest.mark.parametrize("url", ["{}/new/model", "memory:/{}"])
def test_a_model_comes_back_whole(device, url, tmp_path):
    options = {"doc_topic_prior": np.array([1, 2, 3]), "seed_words": {1: ["moon"]}}
    vectorizer = CountVectorizer(ngram_range=(1, 2), stop_words=["oven"])
    lda = LDA(3, max_iter=4, evaluate_every=2, vectorizer=vectorizer, device=device, **options)
    lda.fit(texts()).save(url.format(tmp_path), metadata={"source": "tests"})
    loaded = LDA.load(url.format(tmp_path))
    assert same_model(loaded, lda)
    for name in ("vocabulary_", "history_", "seed_", "device_", "topic_word_prior_", "seed_words"):
        assert getattr(loaded, name) == getattr(lda, name)
    assert loaded.device != "cuda"
    assert loaded.metadata_ == {"source": "tests"}
    assert loaded.vectorizer.ngram_range == (1, 2)
    assert np.array_equal(loaded.transform(texts(9)), lda.transform(texts(9)))


def test_a_model_is_only_json_and_plain_arrays_and_holds_no_credentials(lda, tmp_path):
    lda.set_params(storage_options={"secret": "hunter2"}).save(tmp_path)
    for file in tmp_path.glob("[!.]*"):
        assert b"hunter2" not in file.read_bytes()
        np.load(file, allow_pickle=False) if file.suffix == ".npy" else json.loads(file.read_text())


def test_a_large_model_is_written_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "_BLOCK_ENTRIES", 200)
    lda = LDA(5, max_iter=1).fit(zipfian())
    lda.save(tmp_path)
    assert len(list(tmp_path.glob("block-*-counts.*"))) > 3
    assert same_model(LDA.load(tmp_path), lda)


def test_a_crash_at_any_file_leaves_the_old_model_whole(lda, tmp_path, monkeypatch):
    lda.save(tmp_path)
    n_files, replace = len(list(tmp_path.iterdir())), storage._replace
    other = LDA(4, max_iter=1).fit(texts(subjects=("space", "hockey")))
    for n_written in range(n_files - 1):  # One is the lock.
        allowed = iter(range(n_written))

        def fail_in_time(*args, allowed=allowed):
            if next(allowed, None) is None:
                raise OSError(28, "No space left on device")
            replace(*args)

        with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
            patch.setattr(storage, "_replace", fail_in_time)
            other.save(tmp_path)
        assert same_model(LDA.load(tmp_path), lda)
    other.save(tmp_path)
    assert same_model(LDA.load(tmp_path), other)
    assert len(list(tmp_path.iterdir())) == n_files


def test_saving_spares_files_that_are_not_the_models(lda, tmp_path):
    (tmp_path / "notes.txt").write_text("keep")
    lda.save(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "keep"
    with pytest.raises(StorageError, match="overwrite=True"):
        lda.save(tmp_path, overwrite=False)
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    with pytest.raises(StorageError, match="not a model's"):
        lda.save(tmp_path)


def test_damage_to_any_file_is_named(lda, tmp_path):
    lda.save(tmp_path / "whole")
    for file in (tmp_path / "whole").glob("[!.]*"):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / file.stem)
        (copy / file.name).write_bytes(file.read_bytes()[:-3])
        with pytest.raises(StorageError, match=f"{file.name} in .* is damaged"):
            LDA.load(copy)
    with pytest.raises(StorageError, match="no model at"):
        LDA.load(tmp_path / "nowhere")


def test_a_newer_format_asks_for_an_upgrade(lda, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "VERSION", encoding.VERSION + 1)
        lda.save(tmp_path)
    with pytest.raises(StorageError, match="upgrade dask-gpulda"):
        LDA.load(tmp_path)


def test_a_tokenizer_is_saved_by_name_and_supplied_on_loading(tmp_path):
    lda = LDA(3, max_iter=2, vectorizer=CountVectorizer(tokenizer=str.split)).fit(texts())
    lda.save(tmp_path)
    assert LDA.load(tmp_path).top_words() == lda.top_words()
    with pytest.raises(InputError, match="split.*tokenizer="):
        LDA.load(tmp_path).transform(texts(3))
    loaded = LDA.load(tmp_path, tokenizer=str.split)
    assert np.array_equal(loaded.transform(texts(3)), lda.transform(texts(3)))


def test_a_model_of_format_1_opens_whole():
    lda = LDA.load(FIXTURES / "model-1")
    assert (lda.n_iter_, lda.seed_, len(lda.history_), lda.word_topic_.sum()) == (40, 0, 2, 1080)
    assert lda.metadata_ == {"note": "fixture"}
    topic = lda.transform(["The ROCKET reached orbit, said NASA"]).argmax()
    assert {"rocket", "orbit", "nasa"} <= set(lda.top_words(8)[topic])


def test_an_average_and_stability_are_saved_and_used(tmp_path):
    lda = LDA(3, max_iter=20, average=True, n_init=2, random_state=0, device="cpu").fit(zipfian(40))
    average = lda.model_.average.toarray()
    assert lda.word_topic_.dtype.kind == "i" and (average % 1).any()
    np.testing.assert_allclose(lda.components_, average.T + lda.topic_word_prior_, rtol=1e-6)
    lda.save(tmp_path)
    loaded = LDA.load(tmp_path)
    assert same_model(loaded, lda) and (loaded.word_topic_ != lda.word_topic_).nnz == 0
    assert loaded.topics_frame(1)["stability"].tolist() == lda.stability_.tolist()


def test_credentials_are_neither_saved_nor_shown(lda, tmp_path):
    secrets = {"checkpoint_dir": "sftp://ann:hunter2@host/x", "storage_options": {"key": "hunter2"}}
    lda.set_params(**secrets).save(tmp_path)
    search = GridSearchCV(make_pipeline(clone(lda)), {"lda__n_components": [2]})
    holders = [lda, LDA(**secrets), make_pipeline(pickle.loads(pickle.dumps(lda))), search]
    shown = [text for holder in holders for text in (repr(holder), holder._repr_html_())]
    assert secrets.items() <= clone(lda).get_params().items()
    for text in (*shown, (tmp_path / "manifest.json").read_text()):
        assert "hunter2" not in text and "host/x" in text


def test_scoring_with_a_saved_model_imports_no_cluster_report_or_reader():
    script = (
        "import sys; from dask_gpulda import LDA\n"
        f"LDA.load({str(FIXTURES / 'model-1')!r}).set_params(device='cpu').transform(['rocket'])\n"
        "print(*sys.modules)"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "dask_gpulda.model.inference" in imported
    own = {f"dask_gpulda.{folder}" for folder in ("cluster", "report", "io")}
    assert not imported & {"distributed", "dask.array", "dask.dataframe", *own}


ANNEX = {
    "labels": np.array(["oil", None, 3], object),
    "spelt": np.array(["oil", "tea"]),
    "design": {"knots": [np.arange(3.0), 2], "formula": "a + b", "none": None},
    "together": sparse.csr_matrix([[0, 1.5], [2, 0]]),
    "empty": np.zeros((0, 2), np.uint64),
}


def with_fields(lda, **fields):
    return copy.copy(lda)._revise(dataclasses.replace(lda.model_, **fields))


@pytest.mark.parametrize("form", ["saved", "pickled"])
def test_any_annex_comes_back_and_the_identity_with_it(lda, form, tmp_path):
    lda = with_fields(lda, annexes={"Any feature/1": ANNEX})
    lda.save(tmp_path)
    back = LDA.load(tmp_path) if form == "saved" else pickle.loads(pickle.dumps(lda))
    annex = back.model_.annexes["Any feature/1"]
    assert repr(annex) == repr(ANNEX)
    assert annex["together"].toarray().tolist() == [[0, 1.5], [2, 0]]
    written = json.loads((tmp_path / "manifest.json").read_text())["identity"]
    assert identity(back.model_) == identity(lda.model_) == written


def test_an_annex_that_would_not_come_back_is_refused(lda, tmp_path):
    for annex in ({"by_topic": {3: "Oil"}}, {"function": len}):
        with pytest.raises(InputError, match="must be text|cannot be saved"):
            with_fields(lda, annexes={"feature": annex}).save(tmp_path)


def test_the_identity_covers_every_field_but_not_the_device_or_the_record(lda):
    model = lda.model_
    changes = {
        "counts": model.counts[::-1],  # The topics' shares are as they were.
        "doc_topic_prior": model.doc_topic_prior * 2,
        "topic_word_prior": 0.5,
        "words": model.words[::-1],
        "average": model.counts * 0.5,
        "given_names": {0: "Oil"},
        "stability": np.ones(3) / 7,
        "vectorizer": copy.copy(model.vectorizer).set_params(lowercase=False),
        "annexes": {"feature": ANNEX},
    }
    assert changes.keys() == {field.name for field in dataclasses.fields(model)}
    found = {identity(dataclasses.replace(model, **{name: changes[name]})) for name in changes}
    assert len(found | {identity(model)}) == len(changes) + 1
    moved = copy.copy(model.vectorizer).set_params(device="cuda")
    annexes = {**model.annexes, "counted": {"files": []}}
    same = dataclasses.replace(model, vectorizer=moved, annexes=annexes)
    assert identity(same) == identity(model)


def test_a_folder_names_its_class_only_by_the_table(lda, tmp_path, monkeypatch):
    class Own(LDA):
        pass

    Own(2, max_iter=1).fit(texts()).save(tmp_path)
    assert (type(LDA.load(tmp_path)), type(Own.load(tmp_path))) == (LDA, Own)
    with monkeypatch.context() as patch:
        patch.setattr(saving, "_name_of", lambda kind: "collections:Counter")
        lda.save(tmp_path)
    with pytest.raises(StorageError, match="which this release lacks"):
        LDA.load(tmp_path)


def test_a_change_to_a_model_that_has_been_replaced_is_refused(lda, tmp_path):
    lda.save(folder := tmp_path / "model")
    (link := tmp_path / "link").symlink_to(folder)
    first, second, backup = (LDA.load(folder) for _ in range(3))
    first.set_topic_names({0: "First"}).save(folder)
    first.set_topic_names({1: "Again"}).save(folder)
    for stale in (second, lda):
        with pytest.raises(StorageError, match="another run has replaced"):
            stale.set_topic_names({2: "Stale"}).save(link)
    assert LDA.load(folder).model_.given_names == {0: "First", 1: "Again"}
    second.save(tmp_path / "elsewhere")
    backup.save(folder)
    assert not LDA.load(folder).model_.given_names
    first.set_params(n_components=2).fit(texts()).save(folder)
    assert LDA.load(folder).n_components == 2
