"""Distances written with NumPy, for a block of queries against a block of rows."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._inputs.cells import REAL_KINDS


class VectorizedDistance:
    """What `vectorized` returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def block(self, Q: np.ndarray, X: np.ndarray, /, **params: Any) -> np.ndarray:
        expected = (len(Q), len(X))
        result = self.function(Q, X, **params)
        distances = np.asarray(result)
        if distances.dtype.kind not in REAL_KINDS:
            raise TypeError(
                f"{self!r} must return an array of real numbers, "
                f"but returned {type(result).__name__} of dtype {distances.dtype}."
            )
        if distances.shape != expected:
            raise ValueError(
                f"{self!r} must return the shape (len(Q), len(X)) = {expected}, "
                f"but returned {distances.shape}."
            )
        # A copy, as the function may reuse its buffer. A masked distance is refused like any other NaN.
        distances = np.array(distances, dtype=np.float64, order="C")
        if np.ma.is_masked(result):
            distances[result.mask] = np.nan
        return distances

    def __repr__(self) -> str:
        return f"vectorized({getattr(self.function, '__name__', self.function)})"

    def __deepcopy__(self, memo: dict) -> VectorizedDistance:
        return self

    def __reduce__(self) -> tuple:
        function = self.function
        module = sys.modules.get(getattr(function, "__module__", ""))
        if getattr(module, getattr(function, "__qualname__", ""), None) is self:
            # As a decorator, this object took the name under which pickle would look for the function.
            function.__qualname__ += ".function"
        return VectorizedDistance, (function,)


def vectorized(function: Callable[..., Any]) -> VectorizedDistance:
    """Make a metric of a function that measures many pairs in one call.

    Parameters
    ----------
    function : callable
        ``function(Q, X, **metric_params)`` takes two float64 blocks of rows and returns their
        distances, in an array of shape ``(len(Q), len(X))``.

    Returns
    -------
    VectorizedDistance
        To pass as `metric`.

    Examples
    --------
    >>> from cknn.distances import pairwise
    >>> widest_gap = vectorized(lambda Q, X: abs(Q[:, None] - X).max(axis=2))
    >>> pairwise([[0, 0]], [[1, 2], [5, 3]], widest_gap)
    array([[2., 5.]])
    """
    if not callable(function):
        raise TypeError(f"vectorized needs a function of two blocks of rows, got {type(function).__name__}.")
    return VectorizedDistance(function)
