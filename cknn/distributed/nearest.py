"""The neighbour search whose rows stay on Dask's workers."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from dask.delayed import Delayed

from cknn._estimator.parameters import as_radius
from cknn._search.query.schedule import TYPICAL_LIST_LENGTH
from cknn.distances._resolve import record_of
from cknn.distributed._base import DaskNeighborsBase
from cknn.distributed._partitions import known_lengths
from cknn.distributed._querying import Block, within
from cknn.neighbors.nearest import NearestNeighbors


class DaskNearestNeighbors(DaskNeighborsBase):
    """`NearestNeighbors` for Dask arrays and frames, with the same parameters and the same answers.

    Queries held in memory give NumPy arrays. Dask queries, and `X=None`, give lazy Dask arrays.
    `n_jobs` has no effect: each task uses the one thread that its worker gives it.

    Examples
    --------
    >>> import dask.array as da
    >>> DaskNearestNeighbors(n_neighbors=2).fit(da.arange(8, chunks=3).reshape(-1, 1)).kneighbors([[2.25]])
    (array([[0.25, 0.75]]), array([[2, 3]]))
    """

    radius: float

    _LOCAL = NearestNeighbors
    __init__ = NearestNeighbors.__init__

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index each partition of X where it is, and wait until that is done. `y` is ignored."""
        return self._fit(X)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """For each query, an array of the distances and one of the rows within a radius, nearest first."""
        model = self._require_model()
        radius = self.radius if radius is None else radius
        n_queries = None
        if np.ndim(radius):
            lengths = [model.training.bounds[-1]] if X is None else known_lengths(X)
            if lengths is None:
                raise ValueError("A radius for each query needs X to be an array whose length is known.")
            n_queries = sum(lengths)
        radii, first = as_radius(radius, n_queries, record_of(self.metric).is_signed), 0

        def answer(blocks: list[Block]) -> list[Delayed]:
            nonlocal first
            found = []
            for block in blocks:
                own = radii
                if radii.ndim:
                    own, first = radii[first : first + int(block.length)], first + int(block.length)
                found.append(within(model.training, block, own, return_distance))
            return found

        empties = [np.empty(0, object)] * (2 if return_distance else 1)
        found = self._query(model, X, TYPICAL_LIST_LENGTH, answer, empties)
        return tuple(found) if return_distance else found[0]
