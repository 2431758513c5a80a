"""Outliers, as rows whose neighbourhood is sparser than those of their neighbours."""

from __future__ import annotations

import copy
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.locks import lock_for_change
from cknn._estimator.queries import KNeighborsMixin
from cknn._inputs.options import as_count, check_flag, check_option
from cknn._model.densities import Densities
from cknn._model.model import Model
from cknn._search.collect import nearest_matrices
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._threads import thread_count
from cknn.distances._resolve import check_unsigned
from cknn.exceptions import warn

# Only a neighbour with more than k copies gives a factor this large.
_FACTOR_OF_DUPLICATES = 1e7


class _Conditional:
    """A method that exists for one value of `novelty`. Pipelines look at which methods a step has."""

    def __init__(self, method: Callable[..., Any], novelty: bool) -> None:
        self.__func__, self.novelty = method, novelty

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None and bool(estimator.novelty) != self.novelty:
            name = self.__func__.__name__
            cause = AttributeError(
                f"{name} is not available when novelty={estimator.novelty}. "
                "Use novelty=True to judge new rows, and novelty=False for fit_predict."
            )
            raise AttributeError(f"This {owner.__name__!r} has no attribute {name!r}: {cause}") from cause
        return self.__func__.__get__(estimator, owner)


def _only_if[Method: Callable[..., Any]](novelty: bool) -> Callable[[Method], Method]:
    return lambda method: _Conditional(method, novelty)  # type: ignore[return-value]


class LocalOutlierFactor(KNeighborsMixin):
    """Find the rows that lie in a sparser neighbourhood than their neighbours do.

    Parameters
    ----------
    contamination : "auto" or float
        The share of the training rows to call outliers, up to 0.5. "auto" takes those with a factor over 1.5.
    novelty : bool
        True gives `predict`, `decision_function` and `score_samples` for new rows; False gives `fit_predict`.

    Examples
    --------
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[0], [1], [2], [3], [50]])
    array([ 1,  1,  1,  1, -1])
    """

    _COLUMNS = Densities

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X, and find each one's factor. `y` is ignored.

        Examples
        --------
        >>> LocalOutlierFactor(1).fit([[0], [1], [5]]).negative_outlier_factor_.round(3)
        array([-1., -1., -4.])
        """
        return self._fit(X)

    @_only_if(novelty=False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and judge the training rows. `y` is ignored.

        Returns
        -------
        ndarray of shape (n_rows,)
            -1 for an outlier, and 1 for any other row.

        Examples
        --------
        >>> LocalOutlierFactor(1).fit_predict([[0], [1], [5]])
        array([ 1,  1, -1])
        """
        return _signs(self.fit(X)._margins(None))

    @_only_if(novelty=True)
    def predict(self, X: Any = None) -> np.ndarray:
        """Judge new rows.

        Returns
        -------
        ndarray of shape (n_queries,)
            -1 for an outlier, and 1 for any other row.

        Examples
        --------
        >>> LocalOutlierFactor(1, novelty=True).fit([[0], [1]]).predict([[2], [9]])
        array([ 1, -1])
        """
        return _signs(self._margins(X))

    @_only_if(novelty=True)
    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples(X) - offset_`, which is negative for an outlier.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> LocalOutlierFactor(1, novelty=True).fit([[0], [1]]).decision_function([[2], [9]]).round(3)
        array([ 0.5, -6.5])
        """
        return self._margins(X)

    @_only_if(novelty=True)
    def score_samples(self, X: Any) -> np.ndarray:
        """The negated outlier factor of new rows: about -1 for an ordinary row, and lower for an outlier.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> LocalOutlierFactor(1, novelty=True).fit([[0], [1]]).score_samples([[2], [9]]).round(3)
        array([-1., -8.])
        """
        return self._scores(model_of(self), X)

    @property
    def negative_outlier_factor_(self) -> np.ndarray:
        """The negated factor of each training row: about -1 for an ordinary row, and lower for an outlier."""
        return _densities(model_of(self)).scores

    @property
    def n_neighbors_(self) -> int:
        """`n_neighbors`, or fewer if there are not that many other rows."""
        return _densities(model_of(self)).k

    @property
    def offset_(self) -> float:
        """The score below which a row is an outlier. Set it to move the threshold."""
        return _densities(model_of(self)).offset

    @offset_.setter
    def offset_(self, offset: float) -> None:
        with lock_for_change(self):
            model = model_of(self)
            densities = copy.copy(_densities(model))
            densities.offset = float(offset)
            self._model = model.with_columns(densities)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_unsigned(self.metric, "the outlier factor")
        as_count("n_neighbors", self.n_neighbors)
        check_flag("novelty", self.novelty)
        if not (isinstance(self.contamination, Real) and 0 < float(self.contamination) <= 0.5):
            check_option("contamination", self.contamination, ("auto",), " or a number above 0 and up to 0.5")

    def _completed(self, model: Model) -> Model:
        n_rows = model.index.n_live
        if self.n_neighbors > n_rows:
            warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples ({n_rows}). "
                "n_neighbors will be set to (n_samples - 1) for estimation."
            )
        k = model.checked_k(max(1, min(self.n_neighbors, n_rows - 1)), None)
        found = nearest_matrices(model.index, None, Request(k, None, self.n_jobs, self.verbose))
        threads = thread_count(self.n_jobs)
        densities = Densities.measured(
            model.columns.weights, *found, self.contamination, threads, model.index.live
        )
        if densities.scores.min() < -_FACTOR_OF_DUPLICATES and not self.novelty:
            warn(
                "Duplicate values are leading to incorrect results. "
                "Increase the number of neighbors for more accurate results."
            )
        return model.with_columns(densities)

    def _margins(self, X: Any) -> np.ndarray:
        model = model_of(self)
        return self._scores(model, X) - _densities(model).offset

    def _scores(self, model: Model, X: Any) -> np.ndarray:
        densities, table = _densities(model), model.read_queries(X, self)
        if table is None:
            return densities.scores.copy()
        scores = np.empty(table.shape[0])

        def score(lists: NeighbourLists) -> None:
            scores[lists.lines] = densities.scores_of(lists.distances, lists.rows)

        request = Request(model.checked_k(densities.k, table), None, self.n_jobs, self.verbose)
        model.index.search(table, request, score)
        return scores


def _densities(model: Model) -> Densities:
    return model.columns  # type: ignore[return-value]


def _signs(margins: np.ndarray) -> np.ndarray:
    return np.where(margins < 0, -1, 1)
