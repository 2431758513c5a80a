"""Refuse a column whose differences float64 would round away, such as nanosecond times close together."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._inputs.names import FeatureNames
from cknn._inputs.sparse import SparseRows
from cknn._inputs.tables import Table
lazy from cknn._inputs import frames

_LARGEST_EXACT = 2.0**53
# Rounding is negligible if it is this much finer than the mean gap between a column's values.
_NEGLIGIBLE = 1e-4
_PROBED_ROWS = 4096


def check_rounding(
    X: Any, table: Table, names: FeatureNames, other_rows: Callable[[], np.ndarray] | None = None
) -> None:
    """`table` is X as numbers. `other_rows` gives a sample of the rows that X will be measured against."""
    if type(X) is np.ndarray and X.dtype.char not in "lLqQgOUST":
        return
    if isinstance(table, SparseRows):
        return  # A column with zeros in it is not narrow.
    # A column that is narrow beside its size is large in every row, so the first one tells.
    for column in np.flatnonzero(~(np.abs(table[:1][0]) < _LARGEST_EXACT)).tolist():
        if _is_wide(table[:_PROBED_ROWS][:, column], len(table)):
            continue
        values = [value for value in _given_column(X, column) if value is not None]
        if values and other_rows is not None:
            others = other_rows()[:, column]
            values += map(int, others[np.isfinite(others)])
        if not values or max(map(abs, values)) <= _LARGEST_EXACT:
            continue
        step, span = np.spacing(float(max(map(abs, values)))), max(values) - min(values)
        if 0 < _NEGLIGIBLE * span < step * len(values):
            raise ValueError(
                f"Column {names[column] if names else column!r} of X holds integers near {values[0]:.3g}, "
                f"which float64 rounds to multiples of {step:.0f}, but they span only {span}. Subtract an "
                "origin, such as the column's least value, from the training rows and the queries."
            )


@np.errstate(all="ignore")
def _is_wide(first_values: np.ndarray, n_rows: int) -> bool:
    """Whether the first rows settle it, which spares reading the column again as Python's integers."""
    values = first_values.astype(np.float64)
    return bool(_NEGLIGIBLE * np.ptp(values) > np.spacing(np.abs(values).max()) * n_rows)


def _given_column(X: Any, column: int) -> list:
    if isinstance(X, list | tuple):
        cells = [row[column] for row in X]
    elif hasattr(X, "columns"):
        cells = frames.cells_of(X, column)
    else:
        cells = np.asarray(X)[:, column].tolist()
    return [_as_integer(cell) for cell in cells]


def _as_integer(cell: Any) -> int | None:
    """None for a float, which is exact as it is given, and for a missing cell."""
    try:
        return None if isinstance(cell, float | np.float32) else int(cell)
    except TypeError, ValueError, OverflowError:
        return None
