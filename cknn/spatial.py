"""SciPy's KD-tree, with its methods, shapes and padding. Every answer is exact."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cknn._docstrings import by_name, complete_docstrings
from cknn._estimator.base import model_of
from cknn._estimator.points import PointSet, as_points
from cknn._inputs.options import as_count, check_option
from cknn._inputs.tables import has_no_rows
from cknn._inputs.vectors import as_reals
from cknn._search.collect import nearest_matrices, radius_graph
from cknn._search.index import Index
from cknn._search.query.request import Request
from cknn._search.within import counts_within, lists_within, pair_array, pair_set, pairs_within
from cknn.neighbors.nearest import NearestNeighbors

__all__ = ["KDTree", "cKDTree"]

_MATRIX_TYPES = ("dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict", "ndarray")
_DESCRIPTIONS = by_name("""\
x : array of shape (..., m)
    The queries.
r : float
    The radius. Points at exactly this distance are included.
other : KDTree
    The other points.
eps : float
    Has no effect, as the answer is always exact.
p : float
    The power of the Minkowski distance, from 1 to inf. The first use of one other than 2 builds its index.
workers : int, optional
    The number of threads. By default, or with -1, every core that the process may use.""")


class KDTree(PointSet):
    """Points arranged for exact queries by number or by radius.

    Parameters
    ----------
    data : array, frame or list of shape (n, m)
        The points, which are copied.
    leafsize, compact_nodes, copy_data, balanced_tree
        Have no effect, as the library chooses the search and its leaves from the data.
    boxsize : None
        Periodic boxes are refused.

    Attributes
    ----------
    data : ndarray of shape (n, m)
        The points as float64, read-only.
    n, m : int
        The number of points, and of their coordinates.
    mins, maxes : ndarray of shape (m,)
        The least and the greatest value of each coordinate.

    Examples
    --------
    >>> KDTree([[0, 0], [3, 4]]).query([[3, 3], [0, 2]])
    (array([1., 2.]), array([1, 0]))
    """

    boxsize = None
    _NUMBER_TYPE: type = np.intp

    def __init__(
        self,
        data: Any,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: None = None,
    ) -> None:
        if boxsize is not None:
            raise ValueError("cknn's tree has no periodic box. For boxsize, use SciPy's own KDTree.")
        self.leafsize = as_count("leafsize", leafsize)
        is_empty = has_no_rows(data) and np.ndim(data) == 2
        if is_empty:
            # An index needs a row. This one checks the queries, and is never found.
            self.data = np.empty(np.shape(data))
            data = np.zeros((1, self.data.shape[1]))
        self._search = NearestNeighbors(n_neighbors=1).fit(data)
        self._by_power = {2.0: self._search}
        self.n = 0 if is_empty else self._search.n_samples_fit_
        self.m = self._search.n_features_in_

    @property
    def mins(self) -> np.ndarray:
        return self.data.min(axis=0) if self.n else np.zeros(self.m)

    @property
    def maxes(self) -> np.ndarray:
        return self.data.max(axis=0) if self.n else np.zeros(self.m)

    def query(
        self,
        x: Any,
        k: Any = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """The nearest points of each query, sorted by distance and then by number.

        Parameters
        ----------
        k : int or list of int
            How many to find, or which: [1, 3] gives the nearest and the third nearest.
        distance_upper_bound : float
            Only points nearer than this are found, which shortens the search.

        Returns
        -------
        distances, numbers : ndarray of shape (..., k)
            Without the last axis if k is 1. A missing neighbour is at distance inf, and has the number n.

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).query([5], k=3, distance_upper_bound=4)
        (array([ 1.,  2., inf]), array([2, 1, 3]))
        """
        table, shape = as_points(x, self._model, "x")
        is_count = type(k) is int or np.ndim(k) == 0
        ranks = None if is_count else [as_count("k", rank) - 1 for rank in k]
        depth = as_count("k", k) if ranks is None else max(ranks) + 1
        cap = (
            None
            if distance_upper_bound == math.inf
            else self._radius(np.nextafter(float(distance_upper_bound), -1))
        )
        if not self.n:
            cap = self._radius(0)
        request = Request(min(depth, self.n + 1), None, _n_jobs(workers), radius=cap)
        distances, rows = nearest_matrices(self._index(p), table, request)
        if cap is not None or depth > self.n:
            np.putmask(rows, rows < 0, self.n)
        if ranks is not None or depth > request.k:
            columns = np.minimum(np.arange(depth) if ranks is None else ranks, self.n)
            distances, rows = distances.take(columns, axis=1), rows.take(columns, axis=1)
        if not (is_count and depth == 1):
            shape = (*shape, rows.shape[1])
        if not shape:
            return distances.item(), self._NUMBER_TYPE(rows.item())
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: Any,
        r: Any,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The numbers of the points within a radius of each query, in ascending order.

        Parameters
        ----------
        r : float or array that broadcasts to (...)
            The radius. Points at exactly this distance are included.
        return_sorted : bool, optional
            Has no effect, as the lists are always sorted.
        return_length : bool
            Return only how many points each query has. None is stored.

        Returns
        -------
        object ndarray of shape (...)
            A list for each query, or with `return_length` a number. For one query, that alone.

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).query_ball_point([5], r=2)
        [1, 2]
        """
        table, shape = as_points(x, self._model, "x")
        radii = self._radius(r)
        radii = np.broadcast_to(radii, shape).flatten() if radii.ndim else radii
        find = counts_within if return_length else lists_within
        return find(self._index(p), table, radii, _n_jobs(workers)).reshape(shape)[()]

    def query_ball_tree(self, other: KDTree, r: float, p: float = 2.0, eps: float = 0.0) -> list[list[int]]:
        """For each point of this tree, the numbers of the other's points within a radius, in ascending order.

        Returns
        -------
        list of lists

        Examples
        --------
        >>> KDTree([[0], [5]]).query_ball_tree(KDTree([[3], [4]]), r=2)
        [[], [0, 1]]
        """
        return self._checked(other).query_ball_point(self.data, float(r), p).tolist()

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """The pairs (i, j), with i < j, of points within a radius of each other.

        Parameters
        ----------
        output_type : "set" or "ndarray"
            An array is in ascending order, and much quicker to make.

        Returns
        -------
        set of tuples, or ndarray of shape (n_pairs, 2)

        Examples
        --------
        >>> KDTree([[0], [3], [4]]).query_pairs(r=1)
        {(1, 2)}
        """
        check_option("output_type", output_type, ("set", "ndarray"))
        find = pair_set if output_type == "set" else pair_array
        return find(self._index(p), self._radius(float(r)), None)

    def count_neighbors(
        self, other: KDTree, r: Any, p: float = 2.0, weights: None = None, cumulative: bool = True
    ) -> Any:
        """How many pairs of a point of this tree and one of the other are within a radius.

        Parameters
        ----------
        r : float or 1d array
            The radius, or several.
        weights : None
            Weights are refused.
        cumulative : bool
            With False, the radii must ascend, and each count leaves out the pairs of the one before.

        Returns
        -------
        int, or ndarray with a count for each radius

        Examples
        --------
        >>> KDTree([[0], [5]]).count_neighbors(KDTree([[3], [4]]), r=[1, 3])
        array([1, 3])
        """
        if weights is not None:
            raise ValueError("cknn's tree counts pairs without weights. For those, use SciPy's own KDTree.")
        counts = pairs_within(self._checked(other)._index(p), self.data[: self.n if other.n else 0], r, None)
        if not cumulative:
            if (np.diff(np.atleast_1d(r)) < 0).any():
                raise ValueError("r must be non-decreasing for non-cumulative counting.")
            counts = np.diff(counts, prepend=0)
        return counts if np.ndim(r) else counts.item()

    def sparse_distance_matrix(
        self, other: KDTree, max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """The distances from this tree's points to the other's, where they are at most `max_distance`.

        Parameters
        ----------
        max_distance : float
            The radius.
        output_type : "dok_matrix", "coo_matrix", "dok_array", "coo_array", "dict" or "ndarray"
            An "ndarray" has the fields i, j and v.

        Returns
        -------
        sparse matrix of shape (n, other.n), dict or ndarray

        Examples
        --------
        >>> KDTree([[0], [5]]).sparse_distance_matrix(KDTree([[3], [4]]), 1, output_type="dict")
        {(1, 1): 1.0}
        """
        check_option("output_type", output_type, _MATRIX_TYPES)
        request = Request(None, None, None, radius=self._checked(other)._radius(float(max_distance)))
        distances, rows, offsets = radius_graph(other._index(p), self.data, request, True)
        entries = np.empty(len(rows), [("i", np.intp), ("j", np.intp), ("v", np.float64)])
        entries["i"], entries["j"], entries["v"] = np.arange(self.n).repeat(np.diff(offsets)), rows, distances
        if output_type == "ndarray":
            return entries
        if output_type == "dict":
            return {(i, j): distance for i, j, distance in entries.tolist()}
        from scipy import sparse

        kind = sparse.coo_array if output_type.endswith("array") else sparse.coo_matrix
        return kind((distances, (entries["i"], rows)), (self.n, other.n)).asformat(output_type[:3])

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() if self.n else vars(self)
        return state | {"_by_power": {2.0: self._search}}

    def _index(self, p: float) -> Index:
        if p not in self._by_power:
            if not p >= 1:
                raise ValueError(f"Only p-norms with 1 <= p <= infinity are permitted, got p={p!r}.")
            self._by_power[p] = NearestNeighbors(n_neighbors=1, p=p).fit(self._search)
        return model_of(self._by_power[p]).index

    def _radius(self, r: Any) -> np.ndarray:
        """A negative one finds nothing."""
        radius = np.array(as_reals(r, "The radius"), np.float64)
        if np.isnan(radius).any():
            raise ValueError("The radius must not be NaN.")
        return radius if self.n else np.array(-1.0)

    def _checked(self, other: KDTree) -> KDTree:
        if not isinstance(other, KDTree):
            raise TypeError(f"other must be a cknn.spatial.KDTree, got {type(other)}.")
        if other.m != self.m:
            raise ValueError(f"The trees have different dimensionality: {self.m} and {other.m}.")
        return other


def _n_jobs(workers: int | None) -> int | None:
    if workers is not None and workers != -1 and workers < 1:
        raise ValueError(f"Invalid number of workers {workers}, must be -1 or > 0.")
    return workers


class cKDTree(KDTree):  # SciPy's older name
    __doc__ = KDTree.__doc__
    _NUMBER_TYPE = int


complete_docstrings(globals(), ["KDTree"], _DESCRIPTIONS, {})
