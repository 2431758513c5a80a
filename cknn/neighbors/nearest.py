"""Neighbour searches without labels."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._inputs.tables import Table, has_no_rows
from cknn._threads import thread_count
from cknn.neighbors.base import NeighborsBase, as_graph, wants_distances
from cknn.neighbors.fitted import Fitted
from cknn.neighbors.parameters import as_radius
from cknn.neighbors.progress import progress_bar
from cknn.neighbors.ragged import split_at
from cknn.neighbors.turns import turn_to_change


class NearestNeighbors(NeighborsBase):
    """Find the k nearest training rows, or all those within a radius.

    `radius` is the default of `radius_neighbors`. The other parameters are those of `KNeighborsClassifier`.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [4]]).kneighbors(return_distance=False).ravel()
    array([1, 2, 1])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored.

        Examples
        --------
        >>> NearestNeighbors().fit([[0, 1], [2, 3], [4, 5]]).n_samples_fit_
        3
        """
        table, names = self._start_fit(X, None)
        return self._finish_fit(None, table, names, None)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Append rows. The result equals one `fit` on all of them. `y` is ignored.

        Examples
        --------
        >>> NearestNeighbors().partial_fit([[0]]).partial_fit([[1], [2]]).n_samples_fit_
        3
        """
        if has_no_rows(X):
            return self
        with turn_to_change(self):
            earlier = self._fitted
            table, names = self._start_fit(X, earlier)
            return self._finish_fit(earlier, table, names, None)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """The training rows within a radius of each query, sorted by distance and then by row number.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), optional
            The queries. By default each training row, which is then not its own neighbour.
        radius : float or array of shape (n_queries,), optional
            Rows at exactly this distance are included. By default the estimator's own.
        return_distance : bool
        sort_results : bool
            Has no effect, as the results are always sorted.

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            An array for each query. Only with `return_distance`.
        rows : object ndarray of shape (n_queries,)

        Examples
        --------
        >>> distances, rows = NearestNeighbors().fit([[0], [3], [4]]).radius_neighbors([[5]], radius=2)
        >>> distances[0], rows[0]
        (array([1., 2.]), array([2, 1]))
        """
        fitted, table = self._read_queries(X)
        offsets, distances, rows = self._within(fitted, table, radius, return_distance)
        if return_distance:
            return split_at(distances, offsets), split_at(rows, offsets)
        return split_at(rows, offsets)

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """`radius_neighbors` as a SciPy CSR matrix of shape (n_queries, n_samples_fit).

        Its entries are ones, or with `mode="distance"` the distances.

        Examples
        --------
        >>> NearestNeighbors(radius=2).fit([[0], [3], [4]]).radius_neighbors_graph([[5]]).toarray()
        array([[0., 1., 1.]])
        """
        fitted, table = self._read_queries(X)
        with_distances = wants_distances(mode)
        offsets, distances, rows = self._within(fitted, table, radius, with_distances)
        return as_graph(offsets, distances if with_distances else None, rows, fitted.index.n_rows)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None:
            as_radius(self.radius)

    def _within(
        self, fitted: Fitted, table: Table | None, radius: Any, with_distances: bool
    ) -> tuple[np.ndarray, ...]:
        n_queries = fitted.count_queries(table)
        radius = as_radius(self.radius if radius is None else radius, n_queries)
        with progress_bar(self.verbose, n_queries) as progress:
            return fitted.index.within(
                table,
                radius,
                return_distance=with_distances,
                threads=thread_count(self.n_jobs),
                progress=progress,
            )
