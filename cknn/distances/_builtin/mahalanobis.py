"""The Euclidean distance in units of the columns' spread: by their variances, or their covariance."""

from __future__ import annotations

from functools import partial

import numpy as np

from cknn._inputs.vectors import as_reals, check_finite
from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn._threads import spans
from cknn.distances._calibration import known_sample, middle_of, unit_for
from cknn.distances._record import Arguments, Record
from cknn.exceptions import warn

# Beside the largest, a smaller eigenvalue of a correlation matrix is rounding.
_NEGLIGIBLE_EIGENVALUE = 1e-12
_BLOCK = 16  # of linear_simd.pyx


def _only_parameter(given: Arguments, shape: tuple[int, ...], example: str) -> tuple[str, np.ndarray]:
    """It is never estimated, as a result would then depend on which rows share a batch."""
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
    if variances.min() < 1e-300:  # Its inverse would overflow.
        return _of_root(given, np.diag(1 / np.sqrt(variances)))
    return Metric(
        given.name,
        given.n_features,
        given.params,
        formula=("_formulas.minkowski_simd", "minkowski"),
        norm="squares",
        weights=1 / variances,
    )


def _mahalanobis(given: Arguments) -> Metric:
    example = "{'V': np.cov(X.T)}, or its inverse as 'VI'"
    key, matrix = _only_parameter(given, (given.n_features,) * 2, example)
    eigenvalues = _spectrum(matrix)[0]
    if _is_indefinite(eigenvalues):
        # A pseudo-inverse has only rounding where a column is constant, which is large in its own units.
        is_kept = np.abs(matrix).max(axis=0) > _NEGLIGIBLE_EIGENVALUE * np.abs(matrix).max()
        matrix = matrix * np.outer(is_kept, is_kept)
        eigenvalues = _spectrum(matrix)[0]
    if _is_indefinite(eigenvalues):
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
    # Rotating the root changes no length, and makes it a triangle, which halves the work.
    return _of_root(given, np.linalg.qr((vectors * np.sqrt(np.maximum(values, 0))).T).R.T)


def _is_indefinite(eigenvalues: np.ndarray) -> bool:
    return eigenvalues[0] < -1e-6 * eigenvalues[-1] or eigenvalues[-1] <= 0


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues that do not depend on the columns' units, and vectors that then give the matrix."""
    units = np.sqrt(np.abs(matrix.diagonal()))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 / units / units[:, np.newaxis])
    return values, vectors * units[:, np.newaxis]


def _of_root(given: Arguments, root: np.ndarray) -> Metric:
    """The length of (a - b) @ root, for a lower triangle."""
    padded = np.zeros((len(root), -(-len(root) // _BLOCK) * _BLOCK))
    padded[:, : len(root)] = root
    return Metric(
        given.name,
        given.n_features,
        given.params,
        formula=("_formulas.linear_simd", "mahalanobis"),
        parameters=padded,
        calibrate=partial(_calibrate, padded[:, : len(root)]),
        point_error=1e-9,
        float32_points=True,
    )


@np.errstate(all="ignore")
def _calibrate(root: np.ndarray, table: Table) -> np.ndarray:
    """As linear_simd.pyx describes it. The unit leaves most points shorter than 1."""
    sample = known_sample(table)
    centre = middle_of(sample)
    unit = unit_for(np.einsum("ij,jk->ik", sample[:16] - centre, root)) / (4 * np.sqrt(len(root)))
    errors = (len(root) + 4) * 2.0**-51 * np.abs(root).sum(axis=1)
    offsets = (table[span] - centre for span in spans(table.shape[0], (1 << 16) // len(root)))
    largest = np.max([np.einsum("ij,j->i", np.abs(each, out=each), errors).max() for each in offsets])
    return np.concatenate((centre, errors, [unit, largest * unit]))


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
    Record(("seuclidean",), _standardised_euclidean, ("V",)),
    Record(("mahalanobis",), _mahalanobis, ("VI", "V"), migrate=_migrate_mahalanobis),
)
