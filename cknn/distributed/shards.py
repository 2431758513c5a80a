"""What runs on a worker: indexing one partition, searching it, and merging the candidates.

Every call uses one thread, as Dask already runs a task on each of a worker's threads.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cknn._inputs.tables import as_table
from cknn._search import merge_nearest
from cknn.distributed.evaluation import check_unchanged, checksum
from cknn.neighbors.fitted import Fitted

# Candidates, one line a query: distances, rows, class codes, and sample weights or None. `Vote` counts these.
Page = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]

_ROWS_A_CHECKSUM_STEP = 4096


class Shard:
    """The index of one training partition."""

    def __init__(self, rows: Any, settings: dict[str, Any]) -> None:
        table, _ = as_table(rows)
        self.settings = settings
        self.index = Fitted.build(table, None, None, settings | {"n_jobs": 1}).index
        self.checksum = checksum(
            self.index.rows(start, min(start + _ROWS_A_CHECKSUM_STEP, len(table)))
            for start in range(0, len(table), _ROWS_A_CHECKSUM_STEP)
        )
        # An index takes up to twice its rows, counted as at least float32.
        self._n_bytes = 2 * table.shape[0] * table.shape[1] * max(4, table.dtype.itemsize)

    def __sizeof__(self) -> int:
        """An upper estimate. Dask reads it, and sends small tasks to large data and not the reverse."""
        return self._n_bytes

    def __reduce__(self) -> tuple:
        return Shard, (self.index.rows(), self.settings), {"checksum": self.checksum}


@dataclass(frozen=True)
class Columns:
    """What a shard's rows vote with."""

    first_row: int
    shard_checksum: bytes  # of the rows that these belong to
    codes: np.ndarray
    weights: np.ndarray | None
    excluded: np.ndarray | None

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (self.codes, self.weights, self.excluded) if array is not None)


@dataclass(frozen=True)
class Queries:
    """A block of queries. The optional arrays are `Index.nearest`'s, with rows numbered in the whole."""

    table: np.ndarray
    skip: np.ndarray | None = None
    radius: np.ndarray | None = None
    after_row: np.ndarray | None = None

    def __sizeof__(self) -> int:
        return self.table.nbytes


def aligned(array: Any) -> Any:
    """Dask may deliver an array at any address within a message, where C cannot read it."""
    return None if array is None else np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])


def index_partition(rows: Any, settings: dict[str, Any]) -> Shard | None:
    return Shard(rows, settings) if len(rows) else None


def read_queries(rows: Any) -> Queries:
    return Queries(as_table(rows)[0][:] if len(rows) else np.empty((0, rows.shape[1])))


def own_rows(shard: Shard, columns: Columns, start: int, stop: int) -> Queries:
    """Training rows as queries that leave themselves out."""
    _check_rows(shard, columns)
    return Queries(shard.index.rows(start, stop), columns.first_row + np.arange(start, stop))


def _check_rows(shard: Shard | None, columns: Columns) -> None:
    check_unchanged("X", None if shard is None else shard.checksum, columns.shard_checksum)


def search(shard: Shard, columns: Columns, queries: Queries, k: int, note: str) -> Page:
    """The k nearest of one shard, padded with row -1."""
    _check_rows(shard, columns)

    def local(rows: np.ndarray | None) -> np.ndarray | None:
        return None if rows is None else np.clip(rows - columns.first_row, -1, shard.index.n_rows)

    distances: Any
    try:
        if not len(queries.table):
            distances, rows = np.empty((0, k)), np.empty((0, k), np.intp)
        elif queries.skip is None and queries.radius is None and k <= shard.index.n_rows:
            distances, rows = shard.index.kneighbors(queries.table, k, excluded=columns.excluded)
        else:
            distances, rows = shard.index.nearest(
                queries.table,
                k,
                local(queries.skip),
                columns.excluded,
                aligned(queries.radius),
                local(queries.after_row),
            )
    except ValueError as error:
        error.add_note(note)
        raise
    weights = None if columns.weights is None else columns.weights[rows]
    return distances, np.where(rows < 0, -1, rows + columns.first_row), columns.codes[rows], weights


def merge(pages: list[Page]) -> Page:
    """The nearest among all the pages, in a page as wide as each of them."""
    n_queries, k = pages[0][0].shape
    if not n_queries:
        return pages[0]
    distances, rows, codes, weights = zip(*pages, strict=True)
    nearest_distances, nearest_rows, chosen = merge_nearest(np.hstack(distances), np.hstack(rows), k)

    def pick(parts: tuple) -> np.ndarray:
        return np.take_along_axis(np.hstack(parts), chosen, axis=1)

    return nearest_distances, nearest_rows, pick(codes), None if weights[0] is None else pick(weights)
