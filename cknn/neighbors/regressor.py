"""Regression by the weighted mean of the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from cknn._inputs.tables import has_no_rows
from cknn._inputs.vectors import as_weights
from cknn.neighbors.fitted import Fitted
from cknn.neighbors.regression_scores import r2_score
from cknn.neighbors.training import Targets, read_targets
from cknn.neighbors.turns import turn_to_change
from cknn.neighbors.vote import Output
from cknn.neighbors.voting import VotingBase, check_some_weight

_MEANS = Output.MEANS  # Looking it up on the enum would slow a one-row prediction.


class KNeighborsRegressor(VotingBase):
    """Predict the weighted mean of the targets of the k nearest training rows.

    The parameters are those of `KNeighborsClassifier`, without `class_weight` and `tie_break`.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index a copy of the training rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's vote. A row of weight 0 is never a neighbour.

        Examples
        --------
        >>> KNeighborsRegressor(2).fit([[0], [1]], [[0, 4], [4, 8]], sample_weight=[1, 3]).predict([[0]])
        array([[3., 7.]])
        """
        table, names = self._start_fit(X, None)
        targets = _appended(None, y, sample_weight, len(table))
        check_some_weight(targets.weights.n_eligible)
        return self._finish_fit(None, table, names, targets)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Append training rows. The result equals one `fit` on all of them.

        Examples
        --------
        >>> KNeighborsRegressor(2).partial_fit([[0]], [1]).partial_fit([[5]], [2]).predict([[0]])
        array([1.5])
        """
        if has_no_rows(X) and has_no_rows(y):
            return self
        with turn_to_change(self):
            earlier = self._fitted
            table, names = self._start_fit(X, earlier)
            targets = _appended(None if earlier is None else earlier.columns, y, sample_weight, len(table))
            return self._finish_fit(earlier, table, names, targets)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean for each query. With `X=None`, for each training row from the other rows.

        With `return_std`, also the neighbours' standard deviation about that mean, under the same weights.

        Examples
        --------
        >>> KNeighborsRegressor(2).fit([[0], [1]], [2, 6]).predict([[0]], return_std=True)
        (array([4.]), array([2.]))
        """
        fitted, table = self._read_queries(X)
        return self._predict(fitted, table, Output.MEANS_AND_STDS if return_std else _MEANS)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of `predict(X)`, averaged over the targets.

        Examples
        --------
        >>> KNeighborsRegressor(1).fit([[0], [5]], [0, 4]).score([[1], [4]], [0, 2])
        -1.0
        """
        predicted = self.predict(X)
        return r2_score(read_targets(y, len(predicted)), predicted, as_weights(sample_weight, len(predicted)))

    def set_predict_request(self, **aliases: bool | str | None) -> Self:
        """Ask scikit-learn's metadata routing for arguments of `predict`, as with `return_std=True`."""
        return self._request("predict", aliases)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags()
        tags.target_tags.multi_output = True
        return tags

    def _training_state(self, fitted: Fitted) -> dict[str, Any]:
        return {**super()._training_state(fitted), "targets": fitted.columns.voters.targets}

    def _restored_columns(self, training: dict[str, Any], n_rows: int) -> Targets:
        return _appended(None, training["targets"], training["sample_weight"], n_rows)


def _appended(earlier: Targets | None, y: Any, sample_weight: Any, n_rows: int) -> Targets:
    values = read_targets(y, n_rows)
    return (earlier or Targets.empty(values.shape[1:])).appended(values, as_weights(sample_weight, n_rows))
