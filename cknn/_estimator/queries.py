"""The neighbour queries, for the estimators that have `n_neighbors` and for those that have `radius`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.graphs import as_sparse, wants_distances
from cknn._estimator.parameters import as_radius
from cknn._estimator.rows import TrainingRowsMixin
from cknn._inputs.tables import Table
from cknn._model.filters import Filters, check_found, filters_of
from cknn._model.model import Model
from cknn._search.collect import nearest_graph, nearest_matrices, radius_arrays, radius_graph
from cknn._search.query.request import Request
from cknn.distances._resolve import record_of

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Pair = tuple[np.ndarray, np.ndarray]


class KNeighborsMixin(TrainingRowsMixin):
    @overload
    def kneighbors(
        self,
        X: Any = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
        *,
        among: Any = ...,
        same_group: Any = ...,
        other_group: Any = ...,
    ) -> Pair: ...
    @overload
    def kneighbors(
        self,
        X: Any,
        n_neighbors: int | None,
        return_distance: Literal[False],
        *,
        among: Any = ...,
        same_group: Any = ...,
        other_group: Any = ...,
    ) -> np.ndarray: ...
    @overload
    def kneighbors(
        self,
        X: Any = ...,
        n_neighbors: int | None = ...,
        *,
        return_distance: Literal[False],
        among: Any = ...,
        same_group: Any = ...,
        other_group: Any = ...,
    ) -> np.ndarray: ...
    @overload
    def kneighbors(
        self,
        X: Any = ...,
        n_neighbors: int | None = ...,
        return_distance: bool = ...,
        *,
        among: Any = ...,
        same_group: Any = ...,
        other_group: Any = ...,
    ) -> Pair | np.ndarray: ...
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> Any:
        """The nearest training rows of each query, sorted by distance and then by row number.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
        (array([[1., 2.]]), array([[2, 1]]))
        """
        model = self._model or self._refuse_unfitted()
        table = model.read_queries(X, self)
        # Written out, as each call costs a query of one row 3% more.
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if type(k) is not int or not 0 < k < model.n_eligible:
            k = model.checked_k(k, table)
        if among is None and same_group is None and other_group is None:
            request = Request(k, None, self.n_jobs, self.verbose)
            found = request.into_matrices(
                model.index.n_live if table is None else len(table), return_distance
            )
            model.index.search(table, request, None)
        else:
            request = model.request(
                k, table, Filters(among, same_group, other_group), self.n_jobs, self.verbose
            )
            found = nearest_matrices(model.index, table, request, return_distance)
            check_found(found[1], k)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> csr_matrix:
        """`kneighbors` as a sparse matrix.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_queries, n_samples_fit)

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [4]]).kneighbors_graph([[5]]).toarray()
        array([[0., 0., 1.]])
        """
        model = model_of(self)
        table = model.read_queries(X, self)
        k = model.checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, table)
        request = model.request(
            k, table, filters_of(among, same_group, other_group), self.n_jobs, self.verbose
        )
        graph = nearest_graph(model.index, table, request, wants_distances(mode))
        check_found(graph[1], k)
        return as_sparse(graph, model.index.n_rows)


class RadiusNeighborsMixin(TrainingRowsMixin):
    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> Any:
        """The training rows within a radius of each query, sorted by distance and then by row number.

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            An array for each query. Only with `return_distance`.
        rows : object ndarray of shape (n_queries,)

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> distances, rows = NearestNeighbors().fit([[0], [3], [4]]).radius_neighbors([[5]], radius=2)
        >>> distances[0], rows[0]
        (array([1., 2.]), array([2, 1]))
        """
        model = model_of(self)
        table = model.read_queries(X, self)
        request = self._within(model, table, radius, filters_of(among, same_group, other_group))
        found = radius_arrays(model.index, table, request, return_distance)
        return found if return_distance else found[1]

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> csr_matrix:
        """`radius_neighbors` as a sparse matrix.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_queries, n_samples_fit)

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(radius=2).fit([[0], [3], [4]]).radius_neighbors_graph([[5]]).toarray()
        array([[0., 1., 1.]])
        """
        model = model_of(self)
        table = model.read_queries(X, self)
        request = self._within(model, table, radius, filters_of(among, same_group, other_group))
        graph = radius_graph(model.index, table, request, wants_distances(mode))
        return as_sparse(graph, model.index.n_rows)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None:
            as_radius(self.radius, None, record_of(self.metric).is_signed)

    def _within(
        self, model: Model, table: Table | None, radius: Any, filters: Filters | None = None
    ) -> Request:
        radii = as_radius(
            self.radius if radius is None else radius, model.count_queries(table), model.is_signed
        )
        return model.request(None, table, filters, self.n_jobs, self.verbose, radius=radii)
