"""Every example in a docstring runs, and prints what it says."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import dask_gpulda

PACKAGE = Path(dask_gpulda.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # examples may write files
    results = doctest.testmod(import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted, "its examples are all skipped"
    assert not results.failed
