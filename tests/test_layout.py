"""The package's shape: imports point one way, and no folder is crowded."""

import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "cknn"
SOURCES = [path for path in PACKAGE.rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxd")]
# Each may import only those before it.
LAYERS = [
    "exceptions",
    "_docstrings",
    "_pass_on",
    "_machine",
    "_float_mode",
    "_threads",
    "_progress",
    "_inputs",
    "_saved",
    "_search",
    "distances",
    "metrics",
    "_vote",
    "_model",
    "_estimator",
    "neighbors",
    "spatial",
    "impute",
    "_load",
    "selection",
    "distributed",
    "plot",
    "__init__",
]

pytestmark = pytest.mark.skipif(not SOURCES, reason="needs the source tree")


def module_of(path):
    return path.relative_to(PACKAGE).with_suffix("").parts


def imports_of(path):
    text = re.sub(r'""".*?"""', "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    found = re.findall(
        r"^ *(?:from cknn\.(\S+) c?import|import cknn\.(\S+)|from cknn import (\w+))", text, re.M
    )
    return {tuple("".join(groups).split(".")) for groups in found}


def test_imports_point_down_the_layers():
    upward = [
        (path.name, imported)
        for path in SOURCES
        for imported in imports_of(path)
        if LAYERS.index(imported[0]) > LAYERS.index(module_of(path)[0])
    ]
    assert not upward


def test_no_modules_import_each_other():
    """A .pxd is apart from its .pyx: others see only the first, and the second only after compiling."""
    graph = {(module_of(path), path.suffix): imports_of(path) for path in SOURCES}
    suffixes = {".py": (".py", ".pyx"), ".pyx": (".py", ".pxd"), ".pxd": (".pxd",)}
    edges = {
        key: [(name, suffix) for name in names for suffix in suffixes[key[1]]] for key, names in graph.items()
    }
    assert len(list(graphlib.TopologicalSorter(edges).static_order())) >= len(SOURCES)


def test_no_folder_has_more_than_16_modules():
    folders = Counter(module[:-1] for module in set(map(module_of, SOURCES)))
    assert max(folders.values()) <= 16, folders.most_common(1)
