"""Scores of a regressor, each averaged over the targets. The arrays have been checked already."""

from __future__ import annotations

import math

import numpy as np

from cknn.exceptions import warn


def r2_score(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None) -> float:
    """As in scikit-learn, a constant target scores 1 if it is predicted exactly and otherwise 0."""
    errors = errors_of(y_true, y_pred)
    _check_some_weight(weights)
    if len(errors) < 2:
        warn("R^2 score is not well-defined with less than two samples.")
        return math.nan
    truth, exponents = _near_one(y_true.reshape(errors.shape).astype(np.float64, copy=False))
    errors = np.ldexp(errors, -exponents)
    column = 1.0 if weights is None else weights[:, np.newaxis]
    unexplained = (column * errors**2).sum(axis=0)
    spread = (column * (truth - np.average(truth, axis=0, weights=weights)) ** 2).sum(axis=0)
    unexplained_share = np.divide(unexplained, spread, out=np.sign(unexplained), where=spread > 0)
    return float(np.mean(1 - unexplained_share))


def neg_mean_squared_error(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return -float(_means(np.square(errors_of(y_true, y_pred)), weights).mean())


def neg_root_mean_squared_error(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return -float(root_mean_squares(errors_of(y_true, y_pred), weights).mean())


def neg_mean_absolute_error(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> float:
    return -float(_means(np.abs(errors_of(y_true, y_pred)), weights).mean())


def root_mean_squares(columns: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    scaled, exponents = _near_one(columns)
    return np.ldexp(np.sqrt(_means(np.square(scaled), weights)), exponents)


def _means(columns: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    _check_some_weight(weights)
    return np.average(columns, axis=0, weights=weights)


def _check_some_weight(weights: np.ndarray | None) -> None:
    if weights is not None and not weights.any():
        raise ValueError("sample_weight is all zero, so there is nothing to score.")


def _near_one(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column over a power of two, which rounds nothing and keeps squares in range; and the exponents."""
    _, exponents = np.frexp(np.abs(columns).max(axis=0))
    return np.ldexp(columns, -exponents), exponents


def errors_of(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    """With a column for each target."""
    if y_true.size != y_pred.size:
        raise ValueError(f"y has shape {y_true.shape}, but the predictions have {y_pred.shape}.")
    return y_true.reshape(len(y_true), -1) - y_pred.reshape(len(y_pred), -1)
