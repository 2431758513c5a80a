"""The public estimators, under scikit-learn's names. The rarer ones are imported on first use."""

from typing import Any

from cknn._pass_on import pass_on
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor
lazy from cknn.neighbors.outliers import LocalOutlierFactor
lazy from cknn.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
lazy from cknn.neighbors.transformers import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
lazy from cknn.neighbors.trees import BallTree, KDTree

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]


def __getattr__(name: str) -> Any:
    return pass_on(name, __name__, "sklearn.neighbors")
