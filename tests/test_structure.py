"""Rules of the package's own layout that the linters do not know."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import dask_gpulda

PACKAGE = Path(dask_gpulda.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE.rglob("*.py")
}


def test_a_class_name_has_one_meaning():
    """Twins share their names, and every method's twin is a `Sampler`."""
    homes = defaultdict(set)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and node.name != "Sampler":
                homes[node.name.lstrip("_")].add(module.replace(".gpu", ".cpu"))
    assert {name: sorted(found) for name, found in homes.items() if len(found) > 1} == {}


def test_no_modules_import_one_another_in_a_circle():
    """Imports inside functions and for type checking count too."""
    imports = defaultdict(set)
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                named = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
                imports[module] |= named & TREES.keys()
    assert len(imports["dask_gpulda.cluster.chain"]) > 5
    graphlib.TopologicalSorter(imports).prepare()
