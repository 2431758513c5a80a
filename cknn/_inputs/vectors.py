"""Columns of real numbers: weights, scores and thresholds."""

import sys
from numbers import Real
from typing import Any

import numpy as np

from cknn._inputs._checks import first_outside, is_float64_vector
from cknn._inputs.cells import REAL_KINDS, as_numbers, place_in
from cknn._inputs.labels import plain_array

_LARGEST = sys.float_info.max
_WIDE_INTEGERS = ("Int128", "UInt128")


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
        array = _as_array(array, name)
    if array.dtype.kind in REAL_KINDS:
        return array
    # NumPy wraps a generator, a set or a mapping as one object.
    if (
        array.ndim == 0
        and not isinstance(array.item(), Real | np.bool_ | None)
        and not hasattr(values, "__float__")
    ):
        raise ValueError(
            f"{name} must hold real numbers, in an array or a list; got {type(values).__name__}."
        )
    return as_numbers(array, name)


def as_float64(array: np.ndarray) -> np.ndarray:
    """Contiguous, aligned float64, as the compiled loops read it."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.aligned else array.copy()


def check_finite(array: np.ndarray, name: str) -> None:
    """Refuse NaN and infinity, naming the first place that holds one."""
    position = first_outside(as_float64(array), -_LARGEST, _LARGEST)
    if position >= 0:
        cause = "NaN" if np.isnan(array.flat[position]) else "infinity"
        raise ValueError(f"Input {name} contains {cause}, first at {place_in(array, position)}.")


def _as_array(values: Any, name: str) -> np.ndarray:
    if type(values) is not list:
        if hasattr(values, "toarray"):
            raise TypeError(f"Sparse data was passed for {name}, which is not supported.")
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            values = np.where(values.mask, np.nan, values.data)
        elif type(values).__module__.startswith("polars"):
            values = _without_128_bits(values)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from None


def _without_128_bits(values: Any) -> Any:
    """A polars column or frame, as Python numbers if it has integers that NumPy has no type for."""
    if hasattr(values, "to_list"):
        return values.to_list() if type(values.dtype).__name__ in _WIDE_INTEGERS else values
    if hasattr(values, "rows") and any(type(dtype).__name__ in _WIDE_INTEGERS for dtype in values.dtypes):
        return values.rows()
    return values
