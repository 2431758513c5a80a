"""Turn an array of any dtype into real numbers, or say which cell is not one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cknn._inputs.options import WrongType

REAL_KINDS = "fiub"
# A table of more cells than this is converted a slice at a time, to keep a query's memory bounded.
MOST_CELLS_AT_ONCE = 1 << 18

_PLAIN_TYPES = {float, int, bool, str}


class LazyTable:
    """A table whose rows become numbers only when they are sliced out.

    If each slice has a high fixed cost, `slab_rows` is how many rows a fit should take at once.
    """

    ndim = 2

    def __init__(
        self, shape: tuple[int, int], dtype: Any, read: Callable[[int, int], np.ndarray], slab_rows: int = 0
    ) -> None:
        self.shape = shape
        self.dtype: np.dtype = np.dtype(dtype)
        self.slab_rows = slab_rows
        self._read = read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, step = rows.indices(self.shape[0])
        if step != 1:
            raise IndexError("A lazy table gives consecutive rows only.")
        if start >= stop:
            return np.empty((0, self.shape[1]), self.dtype)
        return self._read(start, stop).astype(self.dtype, copy=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype=dtype, copy=copy)


def convert_or_defer(
    shape: tuple[int, int], dtype: type, read: Callable[[int, int], np.ndarray]
) -> np.ndarray | LazyTable:
    """All the rows that `read(start, stop)` gives: now if they are few, and otherwise on demand."""
    if shape[0] * shape[1] <= MOST_CELLS_AT_ONCE:
        return read(0, shape[0])
    read(0, 1)  # A column of the wrong kind is refused before any work is done.
    return LazyTable(shape, dtype, read)


def place_of(row: int, column: int | None = None, labels: Sequence[object] | None = None) -> str:
    """A cell, as every message names it: its column goes by its label where it has one."""
    if column is None:
        return f"row {row}"
    return f"row {row}, column {labels[column] if labels else int(column)!r}"


def place_in(
    array: np.ndarray, position: int, labels: Sequence[object] | None = None, first_row: int = 0
) -> str:
    """`place_of` a flat position."""
    row, column = divmod(position, array.shape[1]) if array.ndim == 2 else (position, None)
    return place_of(first_row + row, column, labels)


def plain_numbers(cells: np.ndarray) -> np.ndarray | None:
    """An array of Python's own numbers, or of their text, as floats. None for any other."""
    if cells.dtype.kind != "O" or not _PLAIN_TYPES.issuperset(map(type, cells.flat)):
        return None
    try:
        return cells.astype(np.float64)
    except OverflowError, ValueError:
        return None


def as_numbers(
    cells: np.ndarray, name: str, labels: Sequence[object] | None = None, first_row: int = 0
) -> np.ndarray:
    """An array as real numbers, with NaN for missing cells. The other arguments place an error."""
    if isinstance(cells, np.ma.MaskedArray):
        missing = np.ma.getmaskarray(cells)
        present = (
            cells.data if cells.dtype.kind not in "OUS" else np.where(missing, 0, cells.data.astype(object))
        )
        return np.where(missing, np.nan, as_numbers(present, name, labels, first_row))
    if cells.dtype.kind in REAL_KINDS:
        return cells
    if cells.dtype.kind in "UST":
        cells = cells.astype(object)
    if (numbers := plain_numbers(cells)) is not None:
        return numbers
    numbers = np.empty(cells.size)
    for position, cell in enumerate(cells.flat):
        try:
            numbers[position] = _as_number(cell)
        except (TypeError, ValueError, OverflowError) as error:
            kind = WrongType if isinstance(error, TypeError) else ValueError
            shown = cell.item() if isinstance(cell, np.character) else cell
            place = place_in(cells, position, labels, first_row)
            raise kind(f"{name} must hold real numbers, but {place} is {shown!r:.60}. {error}") from None
    return numbers.reshape(cells.shape)


def _as_number(cell: Any) -> float:
    if cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType":
        return np.nan
    if isinstance(cell, str | bytes):
        try:
            return float(cell)
        except ValueError:
            # scikit-learn's users match the first words.
            advice = 'encode text as numbers, and mark missing cells as NaN; or use metric="gower"'
            raise ValueError(f"could not convert string to float: {advice}.") from None
    if isinstance(cell, complex | np.complexfloating):
        raise ValueError("Complex data not supported.")
    if (
        isinstance(cell, np.datetime64 | np.timedelta64)
        or hasattr(cell, "isoformat")
        or hasattr(cell, "days")
    ):
        raise ValueError(
            'Convert dates and times to numbers first, in the unit that you mean, or use metric="gower".'
        )
    if isinstance(cell, np.void | np.ndarray) and (cell.ndim or cell.dtype.kind == "V"):
        raise ValueError("Give each of its values a column of its own.")
    return float(cell)
