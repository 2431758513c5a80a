"""Classification by the votes of the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cknn._estimator.classifying import Classifier
from cknn._estimator.voting import VotingBase


class KNeighborsClassifier(Classifier, VotingBase):
    """Predict the class that the k nearest training rows vote for.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.1], [2.6]])
    array(['no', 'yes'], dtype='<U3')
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
        class_weight: Mapping[Any, float] | str | None = None,
        tie_break: str = "first",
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
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.include_ties = include_ties
