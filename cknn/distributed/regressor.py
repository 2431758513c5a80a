"""The regressor whose training rows stay on Dask's workers."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._vote.vote import Output
from cknn.distributed._base import DaskNeighborsBase
from cknn.distributed._scores import r2
from cknn.neighbors.regressor import KNeighborsRegressor


class DaskKNeighborsRegressor(DaskNeighborsBase):
    """`KNeighborsRegressor` for Dask arrays and frames, with the same parameters and the same answers.

    Queries held in memory give NumPy arrays. Dask queries, and `X=None`, give lazy Dask arrays.
    `n_jobs` has no effect: each task uses the one thread that its worker gives it.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(8, chunks=3).reshape(-1, 1)
    >>> DaskKNeighborsRegressor(n_neighbors=2).fit(X, X[:, 0] * 10).predict([[2.4]])
    array([25.])
    """

    _LOCAL = KNeighborsRegressor
    __init__ = KNeighborsRegressor.__init__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of X where it is, and wait until that is done.

        Rows are matched by position, so `y` and `sample_weight` may be partitioned differently.
        Columns of one frame are read from one evaluation of that frame.
        """
        return self._fit(X, y=y, sample_weight=sample_weight)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of each query's neighbours.

        Parameters
        ----------
        return_std : bool
            Also give the neighbours' standard deviation about that mean, under the same weights.
        """
        model = self._require_model()
        empty = np.empty((0, *model.training.values.target_shape))
        if return_std:
            return tuple(self._vote(model, X, Output.MEANS_AND_STDS, [empty, empty]))
        return self._vote(model, X, Output.MEANS, [empty])[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of `predict(X)`, averaged over the targets. It equals one machine's up to rounding."""
        return r2(y, self.predict(X), sample_weight)
