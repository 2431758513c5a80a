"""The rule for memory: a model takes at most twice its training array, counted as at least float32."""

from cknn._inputs.sparse import SparseRows
from cknn._search.storage.table import Table

# A model of sparse rows takes at most this many times their compressed arrays.
SPARSE_FACTOR = 3


def _counted_bytes(table: Table) -> int:
    return max(table.dtype.itemsize, 4)


def sparse_bytes(table: SparseRows) -> int:
    return (_counted_bytes(table) + 4) * len(table.data) + 4 * len(table)


def most_bytes(table: Table) -> int:
    if isinstance(table, SparseRows):
        return SPARSE_FACTOR * sparse_bytes(table)
    return 2 * _counted_bytes(table) * table.shape[0] * table.shape[1]


def leaves_room(table: Table, stored_bytes: int) -> bool:
    """Whether a copy with values of this size leaves room for more. 32-bit integers as float64 do not."""
    return stored_bytes <= _counted_bytes(table)
