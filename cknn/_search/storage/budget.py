"""The rule for memory: a model takes at most twice its training array, counted as at least float32."""

from cknn._search.storage.table import Table


def _counted_bytes(table: Table) -> int:
    return max(table.dtype.itemsize, 4)


def most_bytes(table: Table) -> int:
    return 2 * _counted_bytes(table) * table.shape[0] * table.shape[1]


def leaves_room(table: Table, stored_bytes: int) -> bool:
    """Whether a copy with values of this size leaves room for more. 32-bit integers as float64 do not."""
    return stored_bytes <= _counted_bytes(table)
