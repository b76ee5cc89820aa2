"""Programs that follow a release's user docs still run. They are not edited to make them pass."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from tests.corpora import texts

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_program_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    published = pd.date_range("2024-01-01", periods=90)
    news = {"text": texts(), "source": ["wire", "desk"] * 45, "published": published}
    pd.DataFrame(news).to_parquet("news.parquet")
    runpy.run_path(str(program))
