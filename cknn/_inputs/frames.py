"""Read pandas, polars and other data frames as tables of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe

from cknn._inputs.cells import MOST_CELLS_AT_ONCE, REAL_KINDS, LazyTable, as_numbers, convert_or_defer

_FITS_FLOAT32 = (nw.Float32, nw.Boolean, nw.Int8, nw.UInt8, nw.Int16, nw.UInt16)
_MACHINE_NUMBERS = (*_FITS_FLOAT32, nw.Float64, nw.Int32, nw.UInt32, nw.Int64)
# Up to here, reading Python objects is quicker than narwhals's fixed cost for each column.
_FEW_ROWS = 16


def is_frame(X: Any) -> bool:
    """Whether X is a data frame held in memory."""
    return is_pandas_dataframe(X) or is_polars_dataframe(X) or is_into_dataframe(X)


def from_batch(batch: Any) -> Any:
    """An Arrow RecordBatch as a table, which narwhals reads."""
    return nw.from_arrow(batch, backend="pyarrow").to_native()


def column_labels(frame: Any) -> Sequence[object]:
    if is_pandas_dataframe(frame):
        return frame.columns.tolist()
    return frame.columns if is_polars_dataframe(frame) else nw.from_native(frame).columns


def cells_of(frame: Any, column: int) -> list:
    """One column as Python objects, unrounded."""
    if is_pandas_dataframe(frame):
        return frame.iloc[:, column].tolist()
    return nw.from_native(frame if is_frame(frame) else from_batch(frame), eager_only=True)[
        :, column
    ].to_list()


def read_frame(frame: Any, labels: Sequence[object], name: str) -> np.ndarray | LazyTable:
    """The numbers of a frame that has at least one row and one column."""
    n_rows = len(frame)
    # narwhals takes longer to wrap a frame than a whole query of a few rows does.
    if is_pandas_dataframe(frame):
        if n_rows * len(labels) <= MOST_CELLS_AT_ONCE:
            cells = frame.to_numpy()
            if cells.dtype.kind in REAL_KINDS or n_rows <= _FEW_ROWS:
                return as_numbers(cells, name, labels)
        if not frame.columns.is_unique:
            frame = frame.set_axis(range(len(labels)), axis="columns")
    elif is_polars_dataframe(frame) and n_rows <= _FEW_ROWS and not any(t.is_nested() for t in frame.dtypes):
        return as_numbers(np.array(frame.rows(), dtype=object), name, labels)
    return _read_by_slices(nw.from_native(frame, eager_only=True), labels, name)


def _read_by_slices(frame: nw.DataFrame, labels: Sequence[object], name: str) -> np.ndarray | LazyTable:
    column_types = frame.schema.dtypes()
    for label, column_type in zip(labels, column_types, strict=True):
        if column_type.is_nested():
            raise ValueError(
                f"{name} must hold real numbers, but column {label!r} is of type {column_type}. "
                "Give each of its values a column of its own."
            )
    dtype = np.float32 if all(isinstance(t, _FITS_FLOAT32) for t in column_types) else np.float64
    # Asked for a whole frame of other types, polars would pass dates off as numbers.
    converts_whole = all(isinstance(t, _MACHINE_NUMBERS) for t in column_types)

    def read(start: int, stop: int) -> np.ndarray:
        part = frame[start:stop]
        if converts_whole and _converts_unboxed(part):
            cells = part.to_native().to_numpy() if part.implementation.is_pandas() else part.to_numpy()
            return as_numbers(cells, name, labels, start)
        numbers = np.empty(part.shape, dtype, order="F")
        for position, column in enumerate(part.iter_columns()):
            if column_types[position] in (nw.Int128, nw.UInt128):
                column = column.cast(nw.Float64)
            cells = column.to_numpy()[:, np.newaxis]
            numbers[:, position] = as_numbers(cells, name, [labels[position]], start)[:, 0]
        return numbers

    return convert_or_defer(frame.shape, dtype, read)


def _converts_unboxed(frame: nw.DataFrame) -> bool:
    """pandas boxes every cell of a frame that has nullable columns, or booleans beside numbers."""
    if not frame.implementation.is_pandas():
        return True
    return frame.to_native().iloc[:0].to_numpy().dtype.kind in REAL_KINDS
