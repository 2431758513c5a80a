"""Read the columns of a table that mixes numbers, dates and text, each by its own type."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from cknn._inputs._distinct import number_objects
from cknn._inputs.frames import reader_for, wrapped
from cknn._inputs.names import FeatureNames, as_feature_names
from cknn._inputs.sparse import is_sparse
from cknn._inputs.tables import as_cells, check_is_eager, check_shape

# The kinds of value, as messages name them.
NUMBERS, BOOLEANS, TEXT = "numbers", "booleans", "text"
DATES, ZONED_DATES, DURATIONS = "dates", "dates with a time zone", "durations"
MEASURED_KINDS = frozenset((NUMBERS, DATES, ZONED_DATES, DURATIONS))


class Cells(NamedTuple):
    """A column. Times are in seconds, and a missing cell is NaN among numbers, and otherwise None."""

    kinds: frozenset[str]  # of the cells that are not missing
    values: Any  # an array with a number for each row, or a list of plain values
    places: np.ndarray | None = None  # of each row in that list
    is_categorical: bool = False  # by its dtype

    def numbers(self) -> np.ndarray:
        return self.values if self.places is None else np.array(self.values, np.float64)[self.places]

    def listed(self) -> tuple[list, np.ndarray]:
        if self.places is not None:
            return self.values, self.places
        distinct, places = np.unique(self.values, return_inverse=True)
        return [value if value == value else None for value in distinct.tolist()], places


class MixedTable:
    """A frame, an array or a list of rows, whose cells are read only when they are asked for."""

    def __init__(self, X: Any, name: str = "X") -> None:
        self.given, self.name = X, name
        self.names: FeatureNames = None
        check_is_eager(X, name)
        if is_sparse(X):
            raise ValueError(f"Metric 'gower' is not valid for sparse input. Pass {name}.toarray().")
        if hasattr(X, "columns") and reader_for(X):
            self._source = X if is_pandas_dataframe(X) else wrapped(X)
            self.names = as_feature_names(list(self._source.columns), name)
        else:
            self._source = as_cells(X, name)
        self.shape = self._source.shape
        check_shape(self.shape, name)

    def label(self, column: int) -> str:
        return repr(self.names[column] if self.names else column)

    def columns(self, rows: slice | None = None) -> Iterator[Cells]:
        source: Any = self._source if rows is None else getattr(self._source, "iloc", self._source)[rows]
        columns: Any
        read: Callable[[Any], Cells]
        if isinstance(source, np.ndarray):
            columns, read = source.T, _of_array
        elif isinstance(source, nw.DataFrame):
            columns, read = source.iter_columns(), _of_narwhals
        else:
            columns, read = (column for _, column in source.items()), _of_pandas
        for place, column in enumerate(columns):
            try:
                yield read(column)
            except TypeError as error:
                raise TypeError(
                    f"Column {self.label(place)} of {self.name} must hold numbers, dates, text or booleans: "
                    f"{error}."
                ) from None


def as_mixed_table(X: Any, name: str = "X") -> tuple[MixedTable, FeatureNames]:
    table = MixedTable(X, name)
    return table, table.names


def as_seconds(times: np.ndarray) -> np.ndarray:
    """The same bits for the same times, whatever their unit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype(np.int64) + (times - whole) / np.timedelta64(1, "s")


def _of_array(cells: Any) -> Cells:
    if np.ma.is_masked(cells):
        return _of_objects([None if cell is np.ma.masked else cell for cell in cells])
    cells = np.asarray(cells)
    if cells.dtype.kind in "Mm":
        return _of_numbers(DATES if cells.dtype.kind == "M" else DURATIONS, as_seconds(cells))
    if cells.dtype.kind in "iuf":
        return _of_numbers(NUMBERS, cells)
    return _of_objects(cells.tolist())


def _of_numbers(kind: str, numbers: np.ndarray) -> Cells:
    return Cells(frozenset([kind] if (numbers == numbers).any() else []), numbers)


def _of_pandas(column: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _of_array(column.to_numpy())
    if dtype.kind == "f":
        return _of_numbers(NUMBERS, column.to_numpy(np.float64, na_value=np.nan))
    if getattr(dtype, "tz", None) is not None:
        return _of_numbers(ZONED_DATES, as_seconds(column.dt.tz_convert(None).to_numpy()))
    try:
        places, distinct = column.array.factorize()
    except NotImplementedError:  # as for Arrow's lists
        return _of_objects(column.tolist())
    cells = _of_distinct([*distinct.tolist(), None], places)
    return cells._replace(is_categorical=dtype.name.startswith(("category", "dictionary")))


def _of_narwhals(column: nw.Series) -> Cells:
    dtype = column.dtype
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        kind = DURATIONS if dtype == nw.Duration else ZONED_DATES if getattr(dtype, "time_zone", 0) else DATES
        return _of_numbers(kind, as_seconds(column.to_numpy()))
    # Integers with gaps would become floats, which can merge large categories.
    if dtype.is_float() or (dtype in (nw.Int64, nw.Int32) and not column.null_count()):
        return _of_array(column.to_numpy())
    return _of_objects(column.to_list())._replace(is_categorical=dtype in (nw.Categorical, nw.Enum))


def _of_objects(cells: list) -> Cells:
    places, distinct = number_objects(cells)
    return _of_distinct(distinct, places)


def _of_distinct(distinct: list, places: np.ndarray) -> Cells:
    kinds, values = zip(*map(plain_cell, distinct), strict=True)
    return Cells(frozenset(kinds) - {""}, list(values), places)


def plain_cell(cell: Any) -> tuple[str, Any]:
    """Its kind, which is empty if it is missing, and a value that a saved file can hold."""
    if isinstance(cell, str | bytes):
        return TEXT, cell.item() if isinstance(cell, np.generic) else cell
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return "", None
    if isinstance(cell, bool | np.bool_):
        return BOOLEANS, bool(cell)
    if isinstance(cell, np.timedelta64 | datetime.timedelta):
        return DURATIONS, _seconds_of(cell, np.timedelta64)
    if isinstance(cell, Real | Decimal):
        return NUMBERS, int(cell) if isinstance(cell, Integral) else float(cell)
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        return ZONED_DATES, _seconds_of(cell.astimezone(datetime.UTC).replace(tzinfo=None), np.datetime64)
    if isinstance(cell, np.datetime64 | datetime.date):
        return DATES, _seconds_of(cell, np.datetime64)
    if isinstance(cell, datetime.time):
        return DURATIONS, 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if type(cell).__name__ == "Period":
        return plain_cell(cell.start_time)
    if isinstance(cell, complex | np.complexfloating):
        raise TypeError("Complex data not supported")
    return TEXT, str(cell)  # such as the intervals of pandas.cut


def _seconds_of(time: Any, numpy_type: Any) -> float:
    return float(as_seconds(np.array([getattr(time, "asm8", None) or numpy_type(time)]))[0])
