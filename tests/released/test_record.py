"""`update` knows the files that a model of release 1 or 2 has counted."""

import json
import os
import shutil

from dask_gpulda import LDA
from dask_gpulda.base.storage import Folder
from tests.cli.conftest import command
from tests.released.test_formats_2 import FIXTURES


def test_files_that_an_earlier_release_recorded_are_not_counted_again(tmp_path):
    corpus = tmp_path / "a.csv"
    corpus.write_bytes(b"text\nrocket orbit comet\noven flour dough\n")
    # The stamp that both releases wrote for this file.
    stamp = {"url": str(corpus), "size": 41, "version": str(corpus.stat().st_mtime)}
    runs = [{"settings": {}, "files": [{**stamp, "digest": "f3ac48d043b42b7bd32f7603"}]}]
    model = shutil.copytree(FIXTURES / "model-2", tmp_path / "model")
    content = json.loads((model / "manifest.json").read_text())
    del content["checksum"]
    Folder(model).commit(content["format"], 2, {**content, "metadata": {"runs": runs}})

    update = "update", model, corpus, "--out", model, "--device=cpu", "--sweeps=2"
    assert "Nothing to add" in command(*update).stderr
    LDA.load(model).save(model, metadata={})
    os.utime(corpus, (1, 1))
    assert "Nothing to add" in command(*update).stderr
    corpus.write_bytes(b"text\nrocket orbit orbit\noven flour dough\n")
    assert "has changed" in command(*update, code=2).stderr
