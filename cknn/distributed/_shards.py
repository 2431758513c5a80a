"""What runs on a worker: indexing one partition, searching it, and merging the candidates.

Every call uses one thread, as Dask already runs a task on each of a worker's threads.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.mixed import MixedTable
from cknn._inputs.rounding import check_rounding
from cknn._inputs.schema import Schema
from cknn._inputs.tables import as_table
from cknn._model.model import build_index
from cknn._search.collect import nearest_matrices
from cknn._search.query.request import Request
from cknn._search.storage.budget import most_bytes
from cknn.distributed._evaluation import check_unchanged, checksum

# Candidates, one line a query: distances, rows, class codes, and sample weights or None. `Vote` counts these.
Page = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]

_ROWS_A_CHECKSUM_STEP = 4096


class Shard:
    """The index of one training partition."""

    def __init__(self, rows: Any, settings: dict[str, Any]) -> None:
        table, names = as_table(rows)
        check_rounding(rows, table, names)
        self.settings = settings
        with StandardFloats():
            self.index = build_index(table, names, settings | {"n_jobs": 1})
        self.checksum = checksum(
            self.index.rows(start, min(start + _ROWS_A_CHECKSUM_STEP, len(table)))
            for start in range(0, len(table), _ROWS_A_CHECKSUM_STEP)
        )
        self._n_bytes = most_bytes(table)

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
    """A block of queries. The optional arrays are a `Request`'s, with rows numbered in the whole."""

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
    if len(rows) and (schema := settings.get("schema")) is not None:
        extended, rows = schema.extended(MixedTable(rows))
        check_unchanged("X", extended.columns, schema.columns)
    return Shard(rows, settings) if len(rows) else None


def read_queries(rows: Any, schema: Schema | None) -> Queries:
    if len(rows) and schema is not None:
        rows = schema.encode(MixedTable(rows))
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

    request = Request(
        k,
        columns.excluded,
        radius=aligned(queries.radius),
        skip=local(queries.skip),
        after_row=local(queries.after_row),
    )
    distances: Any
    try:
        if len(queries.table):
            distances, rows = nearest_matrices(shard.index, queries.table, request)
        else:
            distances, rows = np.empty((0, k)), np.empty((0, k), np.intp)
    except ValueError as error:
        error.add_note(note)
        raise
    weights = None if columns.weights is None else columns.weights[rows]
    return distances, np.where(rows < 0, -1, rows + columns.first_row), columns.codes[rows], weights


def merge(pages: list[Page]) -> tuple:
    """The nearest among all the pages, which are in the order of their rows, in one as wide as each."""
    joined: list = [None if parts[0] is None else np.hstack(parts) for parts in zip(*pages, strict=True)]
    # NaN sorts last, which keeps the padding behind rows that are infinitely far.
    chosen = np.where(joined[1] < 0, np.nan, joined[0]).argsort(axis=1, kind="stable")[
        :, : pages[0][0].shape[1]
    ]
    return tuple(None if part is None else np.take_along_axis(part, chosen, axis=1) for part in joined)
