"""scikit-learn's trees: an index to query directly."""

from __future__ import annotations

from typing import Any, ClassVar, NoReturn

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.parameters import as_radius
from cknn._estimator.points import PointSet, as_points
from cknn._inputs.options import as_count
from cknn._inputs.vectors import as_reals
from cknn._search.collect import nearest_matrices, radius_arrays
from cknn._search.query.request import Request
from cknn._search.within import counts_within, pairs_within
from cknn.distances._builtin import RECORDS
from cknn.neighbors.nearest import NearestNeighbors


class KDTree(PointSet):
    """Rows arranged for exact queries by number or by radius, with the methods of scikit-learn's tree.

    Parameters
    ----------
    X : array, sparse matrix, frame or list of shape (n_rows, n_features)
        The rows, which are copied.
    leaf_size : int
        Has no effect, as the library chooses the search and its leaves from the data.
    metric : str, callable or a distance from `cknn.distances`
        A name such as "minkowski" or "haversine", or a distance of your own.
    sample_weight : array of shape (n_rows,), optional
        Has no effect, as only `kernel_density` reads it.
    n_jobs : int, optional
        The number of threads. By default every core that the process may use.
    metric_params : keywords
        Arguments of the distance, such as `p=1`.

    Attributes
    ----------
    data : ndarray of shape (n_rows, n_features)
        The rows as float64, read-only.

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4]], metric="manhattan").query([[3, 3]])
    (array([[1.]]), array([[1]]))
    """

    valid_metrics: ClassVar[list[str]] = sorted({*RECORDS, "pyfunc"} - {"precomputed", "gower"})

    def __init__(
        self,
        X: Any,
        leaf_size: int = 40,
        metric: Any = "minkowski",
        sample_weight: Any = None,
        *,
        n_jobs: int | None = None,
        **metric_params: Any,
    ) -> None:
        as_count("leaf_size", leaf_size)
        if metric in ("precomputed", "gower"):
            raise ValueError(f'A tree needs rows of numbers. Use NearestNeighbors for metric="{metric}".')
        if metric == "pyfunc":
            metric = metric_params.pop("func", None)
        search = NearestNeighbors(
            metric=metric, p=metric_params.pop("p", 2), metric_params=metric_params, n_jobs=n_jobs
        )
        self._search = search.fit(X)

    def query(
        self,
        X: Any,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The k nearest rows of each query, sorted by distance and then by row number.

        Parameters
        ----------
        X : array of shape (..., n_features)
            The queries.
        k : int
            How many to find.
        return_distance : bool
            Whether to return the distances as well as the rows.
        dualtree, breadth_first, sort_results : bool
            Have no effect.

        Returns
        -------
        distances : ndarray of shape (..., k)
            Only with `return_distance`.
        rows : ndarray of shape (..., k)

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).query([[5]], k=2)
        (array([[1., 2.]]), array([[2, 1]]))
        """
        model = model_of(self._search)
        table, shape = as_points(X, model)
        request = Request(model.checked_k(k, table), None, self._search.n_jobs)
        distances, rows = nearest_matrices(model.index, table, request, return_distance)
        if len(shape) != 1:
            rows = rows.reshape(*shape, k)
            distances = distances.reshape(rows.shape) if return_distance else None
        return (distances, rows) if return_distance else rows

    def query_radius(
        self,
        X: Any,
        r: Any,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """The rows within a radius of each query, sorted by distance and then by row number.

        Parameters
        ----------
        X : array of shape (..., n_features)
            The queries.
        r : float or array of shape (...)
            The radius. Rows at exactly this distance are included.
        return_distance : bool
            Whether to return the distances too.
        count_only : bool
            Return only how many rows each query has. None is stored.
        sort_results : bool
            Has no effect, as the results are always sorted.

        Returns
        -------
        rows : object ndarray of shape (...)
            An array for each query; with `count_only`, a number.
        distances : object ndarray of shape (...)
            Only with `return_distance`.

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).query_radius([[5], [9]], r=2, count_only=True)
        array([2, 0])
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        model, n_jobs = model_of(self._search), self._search.n_jobs
        table, shape = as_points(X, model)
        radii = as_reals(r, "r")
        radii = as_radius(radii.reshape(() if radii.size == 1 else -1), table.shape[0])
        if count_only:
            return counts_within(model.index, table, radii, n_jobs).reshape(shape)
        distances, rows = radius_arrays(
            model.index, table, Request(None, None, n_jobs, radius=radii), return_distance
        )
        return rows.reshape(shape) if distances is None else (rows.reshape(shape), distances.reshape(shape))

    def two_point_correlation(self, X: Any, r: Any, dualtree: bool = False) -> np.ndarray:
        """For each radius, how many pairs of a query and a row are no further apart.

        Parameters
        ----------
        X : array of shape (n_queries, n_features)
            The queries.
        r : float or array of shape (n_radii,)
            The radii.
        dualtree : bool
            Has no effect.

        Returns
        -------
        ndarray of shape (n_radii,)

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).two_point_correlation([[5]], r=[1, 2, 9])
        array([1, 2, 3])
        """
        model = model_of(self._search)
        return pairs_within(model.index, as_points(X, model)[0], r, self._search.n_jobs)

    def kernel_density(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not in cknn: use scikit-learn's `KernelDensity`, which `cknn.neighbors` passes on."""
        raise NotImplementedError(
            "cknn's trees estimate no density. Use scikit-learn's KernelDensity, or its own KDTree."
        )


class BallTree(KDTree):
    __doc__ = KDTree.__doc__ and KDTree.__doc__.replace("KDTree", "BallTree")
