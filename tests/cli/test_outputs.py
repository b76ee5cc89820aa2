"""No command writes over, or into, what it reads."""

import shutil

import pytest

from tests.cli.conftest import command, contents, write_table


@pytest.mark.parametrize(
    "line",
    [
        "transform model data/a.csv --out data/a.csv",
        "transform model data --out link/shares.parquet",
        "transform model data/a.csv --out model/shares/",
        "report model --out model/manifest.json",
        "typical model data/*.csv --out data/typical.csv",
        "fit data --out data/model",
        "fit data/a.csv --out .",
        "fit data --out new --checkpoint-dir data/checkpoints",
        "fit data --out new --topics auto --scores data/a.csv",
        "update model data --out model/newer",
    ],
)
def test_an_output_that_overlaps_is_refused(line, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table(tmp_path / "data/a.csv")
    shutil.copytree(model, "model")
    (tmp_path / "link").symlink_to("data")
    before = contents(tmp_path / "data"), contents(tmp_path / "model")
    assert "which this job reads" in command(*line.split(), "--overwrite", code=5).stderr
    assert (contents(tmp_path / "data"), contents(tmp_path / "model")) == before
