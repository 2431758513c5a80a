"""Regression by the weighted mean of the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._estimator.regressing import Regressor
from cknn._estimator.voting import VotingBase


class KNeighborsRegressor(Regressor, VotingBase):
    """Predict the weighted mean of the targets of the k nearest training rows.

    Examples
    --------
    >>> KNeighborsRegressor(n_neighbors=2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        include_ties: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.include_ties = include_ties
