"""Columns of real numbers: weights, scores and thresholds."""

import sys
from numbers import Real
from typing import Any

import numpy as np

from cknn._inputs._checks import first_outside, is_float64_vector
from cknn._inputs.labels import plain_array

_LARGEST = sys.float_info.max


def as_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray | None:
    """Finite, non-negative weights as contiguous float64, which may alias the input; None stays None."""
    if sample_weight is None:
        return None
    weights = as_unchecked_weights(sample_weight, n_rows, name)
    row = first_outside(weights, 0.0, _LARGEST)
    if row >= 0:
        check_finite(weights, name)
        raise ValueError(
            f"Negative values in data passed to `{name}`: a weight cannot be negative, "
            f"but row {row} holds {weights[row]}."
        )
    return weights


def as_unchecked_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    """`as_weights` without its pass over the values, for a loop that checks them as it goes."""
    if is_float64_vector(sample_weight, n_rows):
        return sample_weight
    weights = as_reals(sample_weight, name)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, but {name} has shape {weights.shape}.")
    if len(weights) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, n_rows, len(weights)]}. "
            f"{name}.shape == {weights.shape}, expected {(n_rows,)}."
        )
    return as_float64(weights)


def as_reals(values: Any, name: str) -> np.ndarray:
    """An array of any shape with a real or boolean dtype. Missing values become NaN."""
    array = plain_array(values)
    if type(array) is not np.ndarray:
        if hasattr(array, "toarray"):
            raise TypeError(f"Sparse data was passed for {name}, which is not supported.")
        if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
            array = np.where(array.mask, np.nan, array.data)
        try:
            array = np.asarray(array)
        except ValueError as error:
            raise ValueError(f"{name} is not an array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind in "fiub":
        return array
    if kind == "O":
        return _from_objects(array, name)
    cause = "Complex data not supported" if kind == "c" else "Text and dates are not numbers"
    raise ValueError(f"{name} must hold real numbers, but has dtype {array.dtype}. {cause}.")


def as_float64(array: np.ndarray) -> np.ndarray:
    """Contiguous, aligned float64, as the compiled loops read it."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.aligned else array.copy()


def check_finite(array: np.ndarray, name: str) -> None:
    """Refuse NaN and infinity, naming the first place that holds one."""
    position = first_outside(as_float64(array), -_LARGEST, _LARGEST)
    if position >= 0:
        cause = "NaN" if np.isnan(array.flat[position]) else "infinity"
        raise ValueError(f"Input {name} contains {cause}, first at {_place(position, array)}.")


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    reals = np.empty(array.size)
    for position, value in enumerate(array.flat):
        if value is None or type(value).__name__ == "NAType":
            value = np.nan
        elif not isinstance(value, Real | np.bool_) and type(value).__name__ != "Decimal":
            raise ValueError(
                f"{name} must hold real numbers, but has {value!r} at {_place(position, array)}."
            )
        reals[position] = value
    return reals.reshape(array.shape)


def _place(position: int, array: np.ndarray) -> str:
    if array.ndim == 2:
        return "row {}, column {}".format(*divmod(position, array.shape[1]))
    return f"row {position}"
