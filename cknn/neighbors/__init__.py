"""The public estimators, under scikit-learn's names. The rarer ones are imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

from cknn._pass_on import pass_on
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor

if TYPE_CHECKING:
    from cknn.neighbors.outliers import LocalOutlierFactor
    from cknn.neighbors.radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
    from cknn.neighbors.transformers import (
        KNeighborsTransformer,
        RadiusNeighborsTransformer,
        kneighbors_graph,
        radius_neighbors_graph,
    )
    from cknn.neighbors.trees import BallTree, KDTree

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

_MODULE_OF = {
    "BallTree": "trees",
    "KDTree": "trees",
    "KNeighborsTransformer": "transformers",
    "LocalOutlierFactor": "outliers",
    "RadiusNeighborsClassifier": "radius",
    "RadiusNeighborsRegressor": "radius",
    "RadiusNeighborsTransformer": "transformers",
    "kneighbors_graph": "transformers",
    "radius_neighbors_graph": "transformers",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return pass_on(name, __name__, "sklearn.neighbors")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
