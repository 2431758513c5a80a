"""Neighbour searches without labels."""

from __future__ import annotations

from typing import Any, Self

from cknn._estimator.queries import KNeighborsMixin, RadiusNeighborsMixin


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin):
    """Find the k nearest training rows, or all those within a radius.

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

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Index a copy of the rows of X. `y` is ignored.

        Examples
        --------
        >>> NearestNeighbors().fit([[0, 1], [2, 3], [4, 5]]).n_samples_fit_
        3
        """
        return self._fit(X, groups=groups)

    def partial_fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Append rows. The result equals one `fit` on all of them. `y` is ignored.

        Examples
        --------
        >>> NearestNeighbors().partial_fit([[0]]).partial_fit([[1], [2]]).n_samples_fit_
        3
        """
        return self._partial_fit(X, groups=groups)
