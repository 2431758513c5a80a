"""The graph of neighbours as a step of a pipeline, and as the result of one call."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Self

from cknn._estimator.base import NeighborsBase, model_of
from cknn._estimator.docstrings import complete_function_docstrings
from cknn._estimator.graphs import wants_distances
from cknn._estimator.parameters import is_same
from cknn._estimator.queries import KNeighborsMixin, RadiusNeighborsMixin
from cknn._estimator.transforming import Transformer
from cknn._inputs.options import as_count, check_flag
from cknn.neighbors.nearest import NearestNeighbors

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class _GraphTransformer(Transformer):
    mode: str

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored.

        Examples
        --------
        >>> KNeighborsTransformer().fit([[0], [3], [4]]).n_samples_fit_
        3
        """
        return self._fit(X, groups=groups)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        wants_distances(self.mode)

    def _names_out(self, names_in: tuple[str, ...]) -> list[str]:
        prefix = type(self).__name__.lower()
        return [f"{prefix}{row}" for row in range(self.n_samples_fit_)]


class KNeighborsTransformer(_GraphTransformer, KNeighborsMixin):
    """Turn rows into a sparse graph of their nearest training rows, for `metric="precomputed"`.

    A line has `n_neighbors` ones, or `n_neighbors + 1` distances, as a training row finds itself too.

    Examples
    --------
    >>> transformer = KNeighborsTransformer(n_neighbors=2, mode="connectivity").fit([[0], [3], [4]])
    >>> transformer.transform([[5]]).toarray()
    array([[0., 1., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _transformed(self, X: Any) -> csr_matrix:
        k = as_count("n_neighbors", self.n_neighbors) + wants_distances(self.mode)
        return self.kneighbors_graph(X, k, self.mode)


class RadiusNeighborsTransformer(_GraphTransformer, RadiusNeighborsMixin):
    """Turn rows into a sparse graph of the training rows within a radius, for `metric="precomputed"`.

    Examples
    --------
    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [3], [4]]).transform([[5]]).toarray()
    array([[0., 2., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _transformed(self, X: Any) -> csr_matrix:
        return self.radius_neighbors_graph(X, mode=self.mode)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> csr_matrix:
    """The graph that joins each row of X to its nearest rows.

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n_rows, n_rows)

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [4]], 1, mode="distance").toarray()
    array([[0., 3., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    search, queries = _search(X, KNeighborsMixin, distance, mode, include_self, n_neighbors, n_jobs)
    return search.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> csr_matrix:
    """The graph that joins each row of X to the rows within a radius of it.

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n_rows, n_rows)

    Examples
    --------
    >>> radius_neighbors_graph([[0], [3], [4]], 1).toarray()
    array([[0., 0., 0.],
           [0., 0., 1.],
           [0., 1., 0.]])
    """
    distance = {"metric": metric, "p": p, "metric_params": metric_params}
    search, queries = _search(X, RadiusNeighborsMixin, distance, mode, include_self, None, n_jobs)
    return search.radius_neighbors_graph(queries, radius, mode)


def _search(
    X: Any,
    kind: type[NeighborsBase],
    distance: dict,
    mode: str,
    include_self: Any,
    k: Any,
    n_jobs: int | None,
) -> tuple[Any, Any]:
    """A fitted estimator, and the queries that stand for its rows."""
    if isinstance(include_self, str) and include_self == "auto":
        include_self = not wants_distances(mode)
    check_flag("include_self", include_self)
    if not isinstance(X, kind):
        search: NeighborsBase = NearestNeighbors(n_neighbors=k, n_jobs=n_jobs, **distance).fit(X)
    else:
        search = copy.copy(X)
        for name, value in distance.items():
            if not is_same(value, getattr(X, name)):
                raise ValueError(
                    f"Got {value} for {name}, while the estimator has {getattr(X, name)} "
                    "for the same parameter."
                )
    if not include_self:
        return search, None
    search.feature_names_in_ = None
    model = model_of(search)
    rows = model.index.rows()
    return search, rows if model.schema is None else model.schema.decode(rows)


complete_function_docstrings(globals(), ["kneighbors_graph", "radius_neighbors_graph"])
