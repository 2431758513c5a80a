"""The rest of the names that scikit-learn's neighbours accept, each served as a vectorised distance.

Every function here measures a pair from its two rows alone, so batching cannot change a result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn._inputs.tables import Table
from cknn._inputs.vectors import as_reals, check_finite
from cknn._search import Metric

_OF_BOOLEANS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_NAME_IN_SCIPY = {"sokalmichener": "rogerstanimoto"}
# These divide 0 by 0 for two rows of zeros.
_UNDEFINED_AT_ZERO = ("braycurtis", "dice", "sokalsneath")

NAMED_PARAMS: dict[str, list[str]] = {
    **{name: [] for name in ("braycurtis", "canberra", "correlation", "nan_euclidean", *_OF_BOOLEANS)},
    "mahalanobis": ["VI", "V"],
    "seuclidean": ["V"],
}


def named_metric(name: str, params: dict[str, Any], n_features: int) -> Metric:
    """The Metric for a key of `NAMED_PARAMS`."""
    block: Callable[[np.ndarray, np.ndarray], np.ndarray]
    if name == "nan_euclidean":
        block = _nan_euclidean
    elif name == "correlation":
        block = partial(_on_whole_rows, _correlation)
    else:
        block = partial(_on_whole_rows, partial(_by_scipy, name, _scipy_arguments(name, params, n_features)))
    return Metric("block", n_features, block=block, name=name, params=params)


def check_rows(metric: Metric, table: Table) -> None:
    """The index lets NaN through to any vectorised distance, but only one of these has a meaning for it."""
    if isinstance(metric.name, str) and metric.name in NAMED_PARAMS and metric.name != "nan_euclidean":
        check_finite(table[:], "X")


def _on_whole_rows(block: Callable, Q: np.ndarray, X: np.ndarray) -> np.ndarray:
    """A row with NaN gets NaN distances, which the search refuses by their place."""
    distances = block(Q, X)
    distances[np.isnan(Q).any(axis=1)] = np.nan
    distances[:, np.isnan(X).any(axis=1)] = np.nan
    return distances


def _by_scipy(name: str, arguments: dict[str, Any], Q: np.ndarray, X: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    if name in _OF_BOOLEANS:
        Q, X = Q != 0, X != 0
    distances = cdist(Q, X, _NAME_IN_SCIPY.get(name, name), **arguments)
    if name in _UNDEFINED_AT_ZERO:
        distances[np.ix_(~Q.any(axis=1), ~X.any(axis=1))] = 0
    return distances


def _correlation(Q: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Half the squared chord between standardised rows, which unlike 1 - r is exactly 0 for equal rows."""
    chords = _by_scipy("sqeuclidean", {}, _standardised(Q), _standardised(X))
    # A constant row has no direction, like a row of zeros under the cosine distance.
    return np.minimum(np.nan_to_num(chords / 2, nan=1), 2)


def _standardised(rows: np.ndarray) -> np.ndarray:
    """Centred and of length 1, or NaN if constant."""
    with np.errstate(invalid="ignore"):
        # Scaling by a power of two rounds nothing, and keeps the squares in range.
        rows = np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1])
        rows -= rows[:, :1].copy()
        rows -= rows.mean(axis=1, keepdims=True)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _nan_euclidean(Q: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Over the columns that both rows have, scaled up to all of them. Infinite if they share none."""
    squares = np.square(Q[:, np.newaxis] - X)
    missing = np.isnan(squares)
    squares[missing] = 0
    shared = 1 - missing.mean(axis=2)
    return np.sqrt(
        np.divide(squares.sum(axis=2), shared, out=np.full(shared.shape, np.inf), where=shared > 0)
    )


def _scipy_arguments(name: str, params: dict[str, Any], n_features: int) -> dict[str, Any]:
    if not NAMED_PARAMS[name]:
        return {}
    given = {key: value for key, value in params.items() if value is not None}
    if len(given) != 1:
        # SciPy would estimate it afresh from each block of rows.
        example = (
            "{'V': X.var(axis=0)}" if name == "seuclidean" else "{'V': np.cov(X.T)}, or its inverse as 'VI'"
        )
        raise ValueError(f"metric {name!r} needs exactly one parameter, as in metric_params={example}.")
    [(key, value)] = given.items()
    title = f"metric_params[{key!r}]"
    shape = (n_features,) if name == "seuclidean" else (n_features, n_features)
    array = np.array(as_reals(value, title), np.float64, order="C", ndmin=len(shape))
    if array.shape != shape:
        raise ValueError(f"{title} must have shape {shape}, to suit X's columns, but has {array.shape}.")
    check_finite(array, title)
    if name == "seuclidean":
        if array.min() <= 0:
            raise ValueError(f"{title} must be above 0, but is {array.min()} for column {array.argmin()}.")
        return {"V": array}
    try:
        return {"VI": array if key == "VI" else np.linalg.inv(array)}
    except np.linalg.LinAlgError:
        raise ValueError(f"{title} is singular. Pass its pseudo-inverse as 'VI' instead.") from None
