"""Accept X as users hold it, and compare its columns with those that a model was fitted on."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.cells import MOST_CELLS_AT_ONCE, REAL_KINDS, LazyTable, as_numbers, convert_or_defer
from cknn._inputs.names import FeatureNames
from cknn._inputs.sparse import SparseRows, is_sparse, read_sparse
lazy from cknn._inputs import frames

Table = np.ndarray | LazyTable | SparseRows

# For each class of frame met so far, as telling what X is takes longer than a one-row query.
_frame_readers: dict[type, Callable[[Any, str], tuple[Table, FeatureNames]]] = {}


def as_table(X: Any, name: str = "X") -> tuple[Table, FeatureNames]:
    """X as a 2-D table of real numbers, and its column names if it has any.

    An array of a real or boolean dtype is not copied. Missing cells become NaN, which is left
    for the index to accept or refuse.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in REAL_KINDS:
        return X, None
    with StandardFloats():
        if type(X) not in _frame_readers:
            return _converted(X, name)
        table, names = _frame_readers[type(X)](X, name)
    if 0 in table.shape:
        check_shape(table.shape, name)
    return table, names


def _converted(X: Any, name: str) -> tuple[Table, FeatureNames]:
    check_is_eager(X, name)
    if hasattr(X, "columns") and (reader := frames.reader_for(X)):
        _frame_readers[type(X)] = reader
        return as_table(X, name)
    if type(X) is SparseRows:
        return X, None
    if is_sparse(X):
        check_shape(X.shape, name)
        return read_sparse(X, name), None
    if _is_long_list(X):
        return _read_long_list(X, name), None
    return _read_array(as_cells(X, name), name), None


def check_is_eager(X: Any, name: str) -> None:
    if hasattr(type(X), "collect"):
        raise TypeError(f"{name} is a lazy {type(X).__name__}. Call its collect() method first.")


def has_no_rows(values: Any) -> bool:
    """Whether a table or a column is of length 0."""
    if hasattr(values, "shape"):
        return tuple(values.shape[:1]) == (0,)
    return isinstance(values, Sized) and len(values) == 0


def _is_long_list(X: Any) -> bool:
    if not isinstance(X, list | tuple) or not X or not isinstance(X[0], list | tuple | np.ndarray):
        return False
    first = X[0]
    is_row = first.ndim == 1 if isinstance(first, np.ndarray) else bool(first) and np.isscalar(first[0])
    return is_row and len(X) * len(first) > MOST_CELLS_AT_ONCE


def _read_long_list(rows: Sequence[Any], name: str) -> Table:
    """Converted a slice at a time, which bounds a query's memory and lets Ctrl-C through."""
    width = len(rows[0])

    def read(start: int, stop: int) -> np.ndarray:
        cells = _cells_of_rows(rows[start:stop])
        if cells is None or cells.shape[1:] != (width,):
            raise ValueError(f"{name} is not a table: {_describe_ragged(rows)}")
        return as_numbers(cells, name, None, start)

    return convert_or_defer((len(rows), width), np.float64, read)


def _cells_of_rows(rows: Sequence[Any]) -> np.ndarray | None:
    """None if the rows are ragged."""
    try:
        array = np.asarray(rows)
    except ValueError:
        return None
    if array.dtype.kind in "USc":
        # One such cell made NumPy convert them all, which would hide the culprit.
        return np.array(rows, dtype=object)
    return np.ma.array(rows) if np.ma.MaskedArray in set(map(type, rows)) else array


def as_cells(X: Any, name: str) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray) and X.dtype.names is None and np.ma.is_masked(X):
        return X
    if isinstance(X, list | tuple):
        cells = _cells_of_rows(X)
        if cells is None:
            raise ValueError(f"{name} is not a table: {_describe_ragged(X)}")
        return cells
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} is not a table: {error}") from None
    if array.dtype.names:
        raise ValueError(
            f"{name} is an array of records. Give each field a column of its own, "
            "as numpy.lib.recfunctions.structured_to_unstructured does."
        )
    if array.ndim == 1 and array.size and isinstance(array[0], list | tuple | np.ndarray):
        raise ValueError(f"Expected 2D array, but {name} is one column of sequences. Pass np.stack({name}).")
    if array.ndim == 0 and array.dtype.kind == "O":
        raise TypeError(f"{name} must be a 2D array, a list of rows or a data frame, got {type(X).__name__}.")
    return array


def _read_array(array: np.ndarray, name: str) -> Table:
    check_shape(array.shape, name)
    if type(array) is np.ndarray and array.dtype.kind in REAL_KINDS:
        return array
    n_rows, n_columns = array.shape
    return convert_or_defer(
        (n_rows, n_columns),
        np.float64,
        lambda start, stop: as_numbers(array[start:stop], name, None, start),
    )


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 and shape != (0,):
        advice = (
            "with reshape(-1, 1) if it is one feature, or reshape(1, -1) if it is one sample"
            if len(shape) < 2
            else f"to one row for each sample, as with reshape(len({name}), -1)"
        )
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead: {name} has shape {shape}. "
            f"Reshape your data {advice}."
        )
    if 0 in shape:
        lacking = "sample" if shape[0] == 0 else "feature"
        raise ValueError(f"{name} is empty: 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def _describe_ragged(rows: Sequence[Any]) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return f"row 0 has {lengths[0]} values, but row {row} has {length}."
    return "it mixes numbers with sequences."
