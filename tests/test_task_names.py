"""Dask's `delayed_pure` setting must not decide which tasks are taken for the same."""

import ast
from pathlib import Path

import dask_gpulda


def test_every_delayed_call_says_whether_it_is_pure():
    calls = [
        (f"{path.name}:{node.lineno}", node)
        for path in Path(dask_gpulda.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("delayed", "dask.delayed")
    ]
    assert calls
    assert not [place for place, call in calls if "pure" not in {k.arg for k in call.keywords}]
