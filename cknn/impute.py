"""Filling in missing values from the nearest rows that have them."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.transforming import Transformer
from cknn._inputs.names import FeatureNames
from cknn._inputs.options import as_count, check_flag, check_option
from cknn._inputs.sparse import SparseRows
from cknn._model.columns import Columns
from cknn._model.donors import Donors, Imputation
from cknn._model.model import Model
from cknn._pass_on import pass_on
from cknn._vote.rules import check_vote

__all__ = ["KNNImputer"]


class _DonorColumns(Columns):
    donors: Donors | None = None  # read from the index on first use


class KNNImputer(Transformer):
    """Fill each missing cell with the mean of its column over the nearest training rows that have it.

    Parameters
    ----------
    missing_values : number, NaN or None
        What marks a missing cell. None and pandas's NA are read as NaN.
    metric : "nan_euclidean" or callable
        A function is called as `metric(a, b, missing_values=np.nan)`, with NaN in the missing cells.
    copy : bool
        With False, a writable array of floats is filled in place.
    add_indicator : bool
        Add a column of 0 and 1 for each training column that had a missing cell.
    keep_empty_features : bool
        Fill a column that had no value in training with 0, in place of dropping it.

    Examples
    --------
    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 2], [2, np.nan], [3, 6], [9, 9]])[1]
    array([2., 4.])
    """

    _COLUMNS = _DonorColumns
    algorithm, leaf_size, p, metric_params, verbose = "auto", None, 2, None, False

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: str | Callable[[np.ndarray], Any] | None = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X, which may have missing cells. `y` is ignored.

        Examples
        --------
        >>> KNNImputer(n_neighbors=1).fit([[1, 2], [5, 6]]).transform([[4, np.nan]])
        array([[4., 6.]])
        """
        return self._fit(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = self._marker() is None
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        as_count("n_neighbors", self.n_neighbors)
        check_vote(self.weights, "first", False)
        if not callable(self.metric):
            check_option("metric", self.metric, ("nan_euclidean",), " or a callable")
        for name in ("copy", "add_indicator", "keep_empty_features"):
            check_flag(name, getattr(self, name))
        self._marker()

    def _read_training(self, X: Any) -> tuple[Any, FeatureNames, dict[str, Any]]:
        table, names, settings = super()._read_training(X)
        if callable(self.metric):
            settings["metric"] = _OverGaps(self.metric)
        return self._with_nan(table, self._marker() is not None), names, settings

    def _transformed(self, X: Any) -> np.ndarray:
        model = model_of(self)
        self._check_parameters()
        values = self._with_nan(model.read_queries(() if X is None else X, self), self.copy)
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise ValueError(f"Input X contains infinity, first at row {row}, column {column}.")
        donors = _donors(model)
        indicators = np.isnan(values[:, donors.has_gaps]) if self.add_indicator else None
        Imputation(model, donors, int(self.n_neighbors), self.weights, self.n_jobs).fill(values)
        if self.keep_empty_features:
            values[:, ~donors.is_filled] = 0
        elif not donors.is_filled.all():
            values = values[:, donors.is_filled]
        return values if indicators is None else np.hstack((values, indicators))

    def _names_out(self, names_in: tuple[str, ...]) -> list[str]:
        donors, names = _donors(model_of(self)), np.array(names_in, object)
        indicated = names[donors.has_gaps & self.add_indicator]
        return [
            *names[donors.is_filled | self.keep_empty_features],
            *(f"missingindicator_{name}" for name in indicated),
        ]

    def _marker(self) -> Any:
        """The number that marks a missing cell, or None if that is NaN."""
        marker = self.missing_values
        if isinstance(marker, Real):
            return None if marker != marker else marker
        if marker is None or type(marker).__name__ == "NAType":
            return None
        raise ValueError(f"missing_values must be a number, NaN or None, as X holds numbers; got {marker!r}.")

    def _with_nan(self, table: Any, copy: bool) -> np.ndarray:
        """The table as floats, with NaN for each missing cell."""
        if isinstance(table, SparseRows):
            raise TypeError("Sparse data was passed to KNNImputer, which needs dense data. Use X.toarray().")
        given, marker = table[:], self._marker()
        dtype = np.float32 if given.dtype == np.float32 else np.float64
        values = given.astype(dtype, copy=copy or not given.flags.writeable)
        if marker is not None:
            if np.isnan(values).any():
                raise ValueError(f"Input X contains NaN, but missing_values is {marker!r}.")
            values[given == marker] = np.nan
        return values


class _OverGaps:
    """A user's distance, to which NaN means that two rows cannot be compared."""

    def __init__(self, metric: Callable[..., float]) -> None:
        self.metric = metric

    def __call__(self, a: np.ndarray, b: np.ndarray) -> float:
        distance = self.metric(a, b, missing_values=np.nan)
        return math.inf if distance != distance else distance


def _donors(model: Model) -> Donors:
    columns: Any = model.columns
    if columns.donors is None:
        columns.donors = Donors(model.index.rows())
    return columns.donors


def __getattr__(name: str) -> Any:
    return pass_on(name, __name__, "sklearn.impute")
