"""What the index needs of a table of rows, and a sample of one."""

from typing import Any, Protocol

import numpy as np

from cknn._search.storage.reading import scattered


class Table(Protocol):
    """A 2D array of real numbers, or anything that gives one for a slice of its rows."""

    @property
    def shape(self) -> tuple[Any, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def slab_rows(table: Table) -> int:
    """How many rows to read at once. Short slices of most tables cost no more, but those of a frame do."""
    return getattr(table, "slab_rows", 0)


def at_hand(table: Table) -> Table:
    """A frame that is one slab, converted once for all that a fit will read of it."""
    return table[:] if table.shape[0] <= slab_rows(table) else table


def sample_rows(table: Table, count: int) -> np.ndarray:
    """Up to `count` distinct rows from all over the table, in an order that mixes them, as it holds them."""
    numbers = scattered(table.shape[0], min(count, table.shape[0]))
    if isinstance(table, np.ndarray):
        return table.take(numbers, axis=0) if table.flags.c_contiguous else table[numbers]
    # Slicing a frame is slow, so runs of rows stand in for single ones.
    run = -(-len(numbers) // 16)
    runs = np.concatenate([table[start : start + run] for start in numbers[:16]])
    return sample_rows(runs, count)
