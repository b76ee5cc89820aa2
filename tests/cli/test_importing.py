"""Another tool's files become a model that the other commands take."""

import gzip

import joblib
import numpy as np
import pytest
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from dask_gpulda import LDA
from tests.cli.conftest import QUICK, command, documents


def imported(tmp_path, *arguments):
    command("import", *arguments, "--out", tmp_path / "model", "--overwrite")
    return LDA.load(tmp_path / "model")


def test_a_matrix_is_imported_once_and_serves_as_a_start(table, tmp_path):
    np.save(tmp_path / "topics.npy", [[0, 0, 9, 5], [7, 4, 0, 0]])
    (tmp_path / "words.txt").write_text("\ufeffrocket\r\norbit\r\noven\r\nflour\r\n", "utf-8")
    given = ("matrix", tmp_path / "topics.npy", "--vocabulary", tmp_path / "words.txt")
    assert imported(tmp_path, *given).top_words(2) == [["oven", "flour"], ["rocket", "orbit"]]
    assert "Nothing to do" in command("import", *given, "--out", tmp_path / "model").stderr
    command("fit", table, "--start-from", tmp_path / "model", "--out", tmp_path / "new", *QUICK)
    assert "comet" in LDA.load(tmp_path / "new").top_words(6)[1]


def test_scikit_learns_pipeline_or_its_two_parts_are_imported(tmp_path):
    steps = CountVectorizer(), LatentDirichletAllocation(2, max_iter=2, random_state=0)
    pipeline = make_pipeline(*steps).fit(documents(20))
    for name, value in zip(("whole", "words", "topics"), (pipeline, *steps), strict=True):
        joblib.dump(value, tmp_path / name)
    top = steps[0].get_feature_names_out()[steps[1].components_.argmax(axis=1), None].tolist()
    assert imported(tmp_path, "sklearn", tmp_path / "whole").top_words(1) == top
    parts = tmp_path / "topics", "--vectorizer", tmp_path / "words"
    assert imported(tmp_path, "sklearn", *parts).top_words(1) == top


def test_gensims_model_is_imported(model, tmp_path):
    pytest.importorskip("gensim")
    (lda := LDA.load(model)).to_gensim().save(str(tmp_path / "theirs"))
    assert imported(tmp_path, "gensim", tmp_path / "theirs").top_words(3) == lda.top_words(3)


def test_mallets_state_is_imported(tmp_path):
    state = "#doc source pos typeindex type topic\n#alpha : 0.1 0.2\n#beta : 0.01\n"
    state += "0 NA 0 0 tide 1\n1 NA 0 1 oven 0\n"
    (tmp_path / "state.gz").write_bytes(gzip.compress(state.encode()))
    assert imported(tmp_path, "mallet", tmp_path / "state.gz").top_words() == [["oven"], ["tide"]]


@pytest.mark.parametrize("kind", ["gensim", "sklearn", "mallet", "matrix"])
def test_a_file_of_another_kind_is_named(table, tmp_path, kind):
    assert table.name in command("import", kind, table, "--out", tmp_path / "model", code=2).stderr
    assert not list(tmp_path.iterdir())
