"""Tables in, and arrays that the kernels can read out."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from cknn._search.rows import scattered

CACHE_LINE = 64
# Kernels read whole vectors, and so up to this far past an array's end.
PADDING_BYTES = 512


class Table(Protocol):
    """A 2D array of real numbers, or anything that gives one for a slice of its rows."""

    @property
    def shape(self) -> tuple[Any, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that starts on a cache line and is followed by padding."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE + PADDING_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


def aligned_columns(n_rows: int, width: int, dtype: DTypeLike) -> np.ndarray:
    """An empty column-major array, with finite values wherever a vector can overrun a column."""
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    # An odd number of lines keeps the columns from competing for the same cache sets.
    stride = ((n_rows + 31) // per_line + 1 | 1) * per_line
    columns = aligned((width, stride), dtype)
    columns[:, n_rows:] = 0
    return columns.T[:n_rows]


def sample_rows(table: Table, count: int) -> np.ndarray:
    """Up to `count` distinct rows from all over the table, in an order that mixes them, as it holds them."""
    numbers = scattered(table.shape[0], min(count, table.shape[0]))
    if isinstance(table, np.ndarray):
        return table.take(numbers, axis=0) if table.flags.c_contiguous else table[numbers]
    # Slicing a frame is slow, so runs of rows stand in for single ones.
    run = -(-len(numbers) // 16)
    runs = np.concatenate([table[start : start + run] for start in numbers[:16]])
    return sample_rows(runs, count)
