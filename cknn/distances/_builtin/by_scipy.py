"""The rest of the names that scikit-learn's neighbours accept, each served as a vectorised distance.

Every function here measures a pair from its two rows alone, so batching cannot change a result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn._inputs.vectors import as_reals, check_finite
from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn._threads import spans
from cknn.distances._record import Arguments, Record
from cknn.exceptions import DataConversionWarning, compatible, warn

_OF_BOOLEANS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
_NAME_IN_SCIPY = {"sokalmichener": "rogerstanimoto"}
# These divide 0 by 0 for two rows of zeros.
_UNDEFINED_AT_ZERO = ("dice", "sokalsneath")

# Beside the largest, a smaller eigenvalue of a correlation matrix is rounding.
_NEGLIGIBLE_EIGENVALUE = 1e-12


def _measured_by(block: Callable, **options: Any) -> Callable[[Arguments], Metric]:
    return lambda given: Metric(given.name, given.n_features, given.params, block=block, **options)


def _named_in_scipy(given: Arguments, **arguments: Any) -> Metric:
    inspect = partial(_warn_of_non_booleans, given.name) if given.name in _OF_BOOLEANS else None
    return _measured_by(partial(_by_scipy, given.name, arguments), inspect=inspect)(given)


def _warn_of_non_booleans(name: str, table: Table) -> None:
    blocks = (table[span] for span in spans(table.shape[0], (1 << 18) // table.shape[1]))
    if table.dtype != bool and any(((block != 0) & (block != 1)).any() for block in blocks):
        message = f"Data was converted to boolean for metric {name}: every value but 0 counts as true."
        warn(compatible(DataConversionWarning, message))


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


def _only_parameter(given: Arguments, shape: tuple[int, ...], example: str) -> tuple[str, np.ndarray]:
    """SciPy would estimate a missing one afresh from each block of rows."""
    keys = [key for key, value in given.params.items() if value is not None]
    if len(keys) != 1:
        raise ValueError(f"metric {given.name!r} needs exactly one parameter, as in metric_params={example}.")
    title = f"metric_params[{keys[0]!r}]"
    array = np.array(as_reals(given.params[keys[0]], title), np.float64, order="C", ndmin=len(shape))
    if array.shape != shape:
        raise ValueError(f"{title} must have shape {shape}, to suit X's columns, but has {array.shape}.")
    check_finite(array, title)
    return keys[0], array


def _standardised_euclidean(given: Arguments) -> Metric:
    _, variances = _only_parameter(given, (given.n_features,), "{'V': X.var(axis=0)}")
    if variances.min() <= 0:
        raise ValueError(
            f"metric_params['V'] must be above 0, but is {variances.min()} for column {variances.argmin()}."
        )
    return _named_in_scipy(given, V=variances)


def _mahalanobis(given: Arguments) -> Metric:
    example = "{'V': np.cov(X.T)}, or its inverse as 'VI'"
    key, matrix = _only_parameter(given, (given.n_features,) * 2, example)
    eigenvalues = _spectrum(matrix)[0]
    if eigenvalues[0] < -1e-6 * eigenvalues[-1] or eigenvalues[-1] <= 0:
        raise ValueError(
            f"metric_params[{key!r}] is not positive semi-definite, so it gives no distance. "
            "If it is the inverse of a singular covariance matrix, pass that matrix itself as 'V'."
        )
    if key == "V":
        rank = np.count_nonzero(eigenvalues > _NEGLIGIBLE_EIGENVALUE * eigenvalues[-1])
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        kept = vectors[:, -rank:]
        matrix = np.linalg.inv(matrix) if rank == len(matrix) else kept / values[-rank:] @ kept.T
    values, vectors = _spectrum(matrix)
    return _measured_by(partial(_mapped_euclidean, vectors * np.sqrt(np.maximum(values, 0))))(given)


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues that do not depend on the columns' units, and vectors that then give the matrix."""
    units = np.sqrt(np.abs(matrix.diagonal()))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / units / units[:, np.newaxis])
    return values, vectors * units[:, np.newaxis]


def _mapped_euclidean(root: np.ndarray, Q: np.ndarray, X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(np.einsum("qxi,ij->qxj", Q[:, np.newaxis] - X, root)).sum(axis=2))


def _migrate_mahalanobis(rows: np.ndarray, params: dict) -> tuple[np.ndarray, dict]:
    """A matrix that gives no distance was once accepted."""
    try:
        _mahalanobis(Arguments("mahalanobis", rows.shape[1], params, None))
    except ValueError:
        key, matrix = _only_parameter(
            Arguments("mahalanobis", rows.shape[1], params, None), (rows.shape[1],) * 2, ""
        )
        warn(f"This model's {key} gives no distance, so the covariance of its training rows takes its place.")
        return rows, {"V": np.cov(rows.T) if len(rows) > 1 else np.eye(len(matrix))}
    return rows, params


RECORDS = (
    Record(_OF_BOOLEANS, _named_in_scipy),
    Record(("correlation",), _measured_by(_correlation)),
    Record(("seuclidean",), _standardised_euclidean, ("V",)),
    Record(("mahalanobis",), _mahalanobis, ("VI", "V"), migrate=_migrate_mahalanobis),
)
