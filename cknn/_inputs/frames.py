"""Read pandas, polars and other data frames as tables of numbers.

A library converts all its columns of machine numbers in one call, and only the others are read one by one.
narwhals takes longer to wrap a frame than a short query does, so pandas and polars are asked directly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe

from cknn._inputs.cells import REAL_KINDS, LazyTable, as_numbers, plain_numbers
from cknn._inputs.names import FeatureNames, as_feature_names
from cknn._inputs.sparse import SparseRows, from_entries

Frame = tuple[np.ndarray | LazyTable | SparseRows, FeatureNames]

# polars and narwhals name their types alike.
_FITS_FLOAT32 = {"Float32", "Boolean", "Int8", "UInt8", "Int16", "UInt16"}
# Asked for a whole frame of other types, polars would pass dates off as numbers.
_MACHINE_NUMBERS = _FITS_FLOAT32 | {"Float64", "Int32", "UInt32", "Int64"}
# Up to here, Python objects are read sooner than the columns' types are reconciled.
_FEW_POLARS_CELLS = 128
_FEW_PANDAS_CELLS = 1024
# A slice of a frame costs microseconds for each column, so frames are cut later and less often than lists.
_UNSLICED_CELLS = 1 << 20
_ROWS_A_SLAB = 1 << 18
_MOST_CELLS_A_SLAB = 1 << 27

# The last labels that pandas held in Arrow, and their names: comparing them is quicker than fetching them.
_last_labels: tuple[Any, FeatureNames] = None, None


def reader_for(X: Any) -> Callable[[Any, str], Frame] | None:
    """If X is a data frame held in memory, a function of it and its name that gives its numbers and names."""
    if is_pandas_dataframe(X):
        return _read_pandas
    if is_polars_dataframe(X):
        return _read_polars
    return _read_any if type(X).__name__ == "RecordBatch" or is_into_dataframe(X) else None


def cells_of(frame: Any, column: int) -> list:
    """One column as Python objects, unrounded."""
    if is_pandas_dataframe(frame):
        return frame.iloc[:, column].tolist()
    return wrapped(frame)[:, column].to_list()


def wrapped(frame: Any) -> nw.DataFrame:
    if type(frame).__name__ == "RecordBatch":
        return nw.from_arrow(frame, backend="pyarrow")
    return nw.from_native(frame, eager_only=True)


def _pandas_names(columns: Any, name: str) -> FeatureNames:
    global _last_labels
    if getattr(columns.dtype, "storage", None) != "pyarrow":
        return as_feature_names(columns.tolist(), name)
    labels = columns.array.__arrow_array__()
    last, names = _last_labels
    if last is None or not labels.equals(last):
        names = as_feature_names(labels.to_pylist(), name)
        _last_labels = labels, names
    return names


def _read_pandas(frame: Any, name: str) -> Frame:
    names = _pandas_names(frame.columns, name)
    shape = len(frame.index), len(names or ())
    if shape[0] * shape[1] <= _FEW_PANDAS_CELLS:
        cells = frame.values
        if cells.dtype.kind in REAL_KINDS or not cells.size:
            return cells, names
        if (numbers := plain_numbers(cells)) is not None:
            return numbers, names
    return _read_pandas_columns(frame, shape, names, name), names


def _read_pandas_columns(
    frame: Any, shape: tuple[int, int], names: FeatureNames, name: str
) -> np.ndarray | LazyTable | SparseRows:
    column_types = frame.dtypes.tolist()
    distinct = set(column_types)
    real = {kind for kind in distinct if kind.kind in REAL_KINDS}
    odd = [] if real == distinct else [place for place, kind in enumerate(column_types) if kind not in real]
    sparse = {
        kind for kind in real if hasattr(kind, "subtype") and str(kind.fill_value) in ("0", "0.0", "False")
    }
    if sparse and not odd and 2 * sum(kind in sparse for kind in column_types) > shape[1]:
        return _read_sparse_columns(frame, sparse)
    has_no_gaps = not odd and all(isinstance(kind, np.dtype) for kind in real)
    if has_no_gaps:
        dtype = np.result_type(*real)
    else:
        is_narrow = not odd and all(np.can_cast(getattr(kind, "numpy_dtype", "f8"), "f4") for kind in real)
        dtype = np.dtype(np.float32 if is_narrow else np.float64)

    def read(start: int, stop: int) -> np.ndarray:
        part = frame if stop - start == shape[0] else frame.iloc[start:stop]
        if has_no_gaps:
            return part.to_numpy(dtype)
        if not odd:
            return part.to_numpy(dtype, na_value=np.nan)
        numbers = np.empty(part.shape, dtype, order="F")
        plain = np.delete(np.arange(shape[1]), odd)
        numbers[:, plain] = part.iloc[:, plain].to_numpy(dtype, na_value=np.nan)
        _fill(numbers, odd, (part.iloc[:, place].to_numpy() for place in odd), name, names, start)
        return numbers

    return _now_or_later(shape, dtype, read, bool(odd))


def _read_sparse_columns(frame: Any, sparse_types: set) -> SparseRows:
    rows, values = [], []
    for _, column in frame.items():
        if column.dtype in sparse_types:
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values)
        else:
            cells = column.to_numpy(np.float64, na_value=np.nan)
            rows.append(np.flatnonzero(cells))
            values.append(cells[rows[-1]])
    columns = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return from_entries(np.concatenate(values), np.concatenate(rows), columns, frame.shape)


def _read_polars(frame: Any, name: str) -> Frame:
    type_names = {kind.__name__ for kind in set(map(type, frame.dtypes))}
    shape = frame.shape
    if not type_names <= _MACHINE_NUMBERS or 0 in shape:
        return _read_any(frame, name)
    names = tuple(frame.columns)
    dtype = np.float32 if type_names <= _FITS_FLOAT32 else np.float64
    if shape[0] * shape[1] <= _FEW_POLARS_CELLS:
        return np.array(frame.rows(), dtype), names

    def read(start: int, stop: int) -> np.ndarray:
        part = frame if stop - start == shape[0] else frame.slice(start, stop - start)
        return as_numbers(part.to_numpy(), name, names, start)

    return _now_or_later(shape, dtype, read, False), names


def _read_any(native: Any, name: str) -> Frame:
    frame = wrapped(native)
    names = as_feature_names(frame.columns, name)
    if 0 in frame.shape:
        return np.empty(frame.shape), names
    column_types = frame.schema.dtypes()
    type_names = [type(kind).__name__ for kind in column_types]
    odd = [place for place, type_name in enumerate(type_names) if type_name not in _MACHINE_NUMBERS]
    for place in odd:
        if column_types[place].is_nested():
            raise ValueError(
                f"{name} must hold real numbers, but column {frame.columns[place]!r} is of type "
                f"{column_types[place]}. Give each of its values a column of its own."
            )
    dtype = np.float32 if _FITS_FLOAT32.issuperset(type_names) else np.float64

    def cells(column: nw.Series) -> np.ndarray:
        return (column.cast(nw.Float64) if column.dtype in (nw.Int128, nw.UInt128) else column).to_numpy()

    def read(start: int, stop: int) -> np.ndarray:
        part = frame[start:stop]
        if not odd:
            return as_numbers(part.to_numpy(), name, names, start)
        numbers = np.empty(part.shape, dtype, order="F")
        if plain := np.delete(np.arange(part.shape[1]), odd).tolist():
            numbers[:, plain] = as_numbers(part[:, plain].to_numpy(), name)
        _fill(numbers, odd, (cells(part[:, place]) for place in odd), name, names, start)
        return numbers

    return _now_or_later(frame.shape, dtype, read, bool(odd)), names


def _fill(
    numbers: np.ndarray,
    places: list[int],
    columns: Iterable[np.ndarray],
    name: str,
    names: FeatureNames,
    first_row: int,
) -> None:
    for place, column in zip(places, columns, strict=True):
        label = names and names[place : place + 1]
        numbers[:, place] = as_numbers(column[:, np.newaxis], name, label, first_row)[:, 0]


def _now_or_later(
    shape: tuple[int, int], dtype: Any, read: Callable[[int, int], np.ndarray], has_odd_columns: bool
) -> np.ndarray | LazyTable:
    if shape[0] * shape[1] <= _UNSLICED_CELLS:
        return read(0, shape[0])
    if has_odd_columns:
        read(0, 1)  # A column of the wrong kind is refused before any work is done.
    return LazyTable(shape, dtype, read, min(_ROWS_A_SLAB, _MOST_CELLS_A_SLAB // shape[1] + 1))
