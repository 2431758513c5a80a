"""Exact k-nearest-neighbour classification, and scores for judging classifiers."""

import importlib.machinery as _machinery

if _machinery.PathFinder.find_spec("_float_mode", __path__) is None:
    raise ImportError(
        f"{__path__[0]} is cknn's source folder and is not compiled for this Python: start Python in another "
        "folder to use an installed cknn, or compile this one with `pip install -e .`"
    )

import importlib
from typing import Any

from cknn import distances, exceptions
from cknn._load import load
from cknn._pass_on import pass_on
from cknn._search import build_info
from cknn.distances import get_include
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor
lazy from cknn import metrics
lazy from cknn.impute import KNNImputer
lazy from cknn.neighbors import (
    BallTree,
    KDTree,
    KNeighborsTransformer,
    LocalOutlierFactor,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
lazy from cknn.selection.select import KSelection, select_k

__version__ = "0.1.0"

__all__ = [
    "BallTree",
    "KDTree",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "KSelection",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "__version__",
    "build_info",
    "distances",
    "exceptions",
    "get_include",
    "kneighbors_graph",
    "load",
    "metrics",
    "radius_neighbors_graph",
    "select_k",
]


def __getattr__(name: str) -> Any:
    """These modules stay out of `dir`, as two of them need an extra."""
    if name in ("distributed", "impute", "plot", "selection", "spatial"):
        return importlib.import_module(f"cknn.{name}")
    return pass_on(name, __name__, "sklearn.neighbors")
