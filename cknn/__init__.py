"""Exact k-nearest-neighbour classification, and scores for judging classifiers."""

import importlib.machinery as _machinery

if _machinery.PathFinder.find_spec("_float_mode", __path__) is None:
    raise ImportError(
        f"{__path__[0]} is cknn's source folder and is not compiled for this Python: start Python in another "
        "folder to use an installed cknn, or compile this one with `pip install -e .`"
    )

import importlib
from types import ModuleType

from cknn import distances, exceptions, metrics
from cknn._load import load
from cknn._search import build_info
from cknn.distances import get_include
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor
from cknn.selection.select import KSelection, select_k

__version__ = "0.1.0"

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KSelection",
    "NearestNeighbors",
    "__version__",
    "build_info",
    "distances",
    "exceptions",
    "get_include",
    "load",
    "metrics",
    "select_k",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that need an extra are imported on first use."""
    if name in ("distributed", "plot"):
        return importlib.import_module(f"cknn.{name}")
    raise AttributeError(f"module 'cknn' has no attribute {name!r}")
