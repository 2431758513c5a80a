"""Index one partition, and search some shards in turn.

Every call uses one thread, as Dask already runs a task on each of a worker's threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.mixed import MixedTable
from cknn._inputs.rounding import check_rounding
from cknn._inputs.schema import Schema
from cknn._inputs.sparse import SparseRows
from cknn._inputs.tables import as_table, has_no_rows
from cknn._model.model import build_index
from cknn._search.collect import nearest_matrices, radius_graph
from cknn._search.query.request import Request
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._search.storage.budget import most_bytes
from cknn._threads import spans
from cknn.distributed._evaluation import Checksum, check_unchanged
from cknn.distributed._worker.boxes import Box, extremes, has_boxes, points_of
from cknn.distributed._worker.merge import merge_into
from cknn.distributed._worker.pages import DISTANCE, Found, aligned, as_page, blank_page, united

_READING_STEPS = 8  # Each holds a copy of its rows, and may cost a pass over all of them.
_LEAST_ROWS_A_STEP = 4096
_TYPICAL_ROWS = 8

# Queries' numbers, and for each a distance and a row.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


class Summary(NamedTuple):
    """What the client learns of a shard."""

    n_bytes: int
    box: Box | None


class Shard:
    """The index of one training partition."""

    def __init__(self, rows: Any, settings: dict[str, Any]) -> None:
        table, names = as_table(_readable(rows))
        check_rounding(rows, table, names)
        self.settings = settings
        digest, corners = Checksum(), []
        with StandardFloats():
            self.index = index = build_index(table, names, settings | {"n_jobs": 1})
            for span in spans(len(table), max(_LEAST_ROWS_A_STEP, len(table) // _READING_STEPS + 1)):
                block = index.rows(span.start, span.stop)
                digest.add(*((block.data, block.indices, block.indptr) if index.is_sparse else (block,)))
                if has_boxes(index.metric) and not index.is_sparse:
                    corners.append(extremes(points_of(block, index.metric)))
            self.summary = Summary(most_bytes(table), self._box(corners, block) if corners else None)
        self.checksum = digest.value()

    def __sizeof__(self) -> int:
        """An upper estimate. Dask reads it, and sends small tasks to large data and not the reverse."""
        return self.summary.n_bytes

    def __reduce__(self) -> tuple:
        return Shard, (self.index.rows(), self.settings), {"checksum": self.checksum}

    def _box(self, corners: list[np.ndarray], some_rows: np.ndarray) -> Box:
        low, high = extremes(np.hstack(corners)).T
        typical = some_rows[:: len(some_rows) // _TYPICAL_ROWS + 1]
        k = min(self.settings["n_neighbors"] or 1, self.index.n_rows - 1) + 1
        reaches = np.sort(nearest_matrices(self.index, typical, Request(k))[0][:, -1])
        return Box(low, high, reaches[len(reaches) // 2])


@dataclass(frozen=True)
class Columns:
    """What a shard's rows vote with."""

    first_row: int
    shard_checksum: bytes  # of the rows that these belong to
    values: np.ndarray | None  # class codes or targets
    weights: np.ndarray | None
    excluded: np.ndarray | None

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in (self.values, self.weights, self.excluded) if array is not None)


@dataclass(frozen=True)
class Queries:
    """A block of queries. The optional arrays are a `Request`'s, with rows numbered in the whole."""

    table: Any
    skip: np.ndarray | None = None
    radius: np.ndarray | None = None
    after_row: np.ndarray | None = None

    def __len__(self) -> int:
        return self.table.shape[0]

    def __sizeof__(self) -> int:
        return self.table.nbytes

    def taken(self, lines: np.ndarray) -> Queries:
        if len(lines) == len(self) and (lines[1:] > lines[:-1]).all():
            return replace(self, table=_readable(self.table))
        parts = (self.table, self.skip, self.radius, self.after_row)
        return Queries(*(None if part is None else _take(part, lines) for part in parts))


class Visit(NamedTuple):
    """The ascending numbers of the queries that a shard is searched for, and how far each need look."""

    lines: np.ndarray
    limits: np.ndarray | None = None


class Stop(NamedTuple):
    """One of the shards that a task searches in turn."""

    number: int
    shard: Shard
    columns: Columns
    visit: Visit


def index_partition(rows: Any, settings: dict[str, Any]) -> Shard | None:
    if has_no_rows(rows):
        return None
    if (schema := settings.get("schema")) is not None:
        extended, rows = schema.extended(MixedTable(rows))
        check_unchanged("X", extended.columns, schema.columns)
    return Shard(rows, settings)


def read_queries(rows: Any, schema: Schema | None) -> Queries:
    if has_no_rows(rows):
        return Queries(np.empty((0, rows.shape[1])))
    return Queries(as_table(rows if schema is None else schema.encode(MixedTable(rows)))[0][:])


def own_rows(shard: Shard, columns: Columns, start: int, stop: int) -> Queries:
    """Training rows as queries that leave themselves out."""
    _check_rows(shard, columns)
    return Queries(shard.index.rows(start, stop), columns.first_row + np.arange(start, stop))


def search_nearest(stops: list[Stop], queries: Queries, k: int, for_vote: bool, note: str) -> Found:
    """The k nearest rows of these shards. Each is searched only as far as the k-th row found before it."""
    lines, all_places = united([stop.visit.lines for stop in stops])
    # A first shard that all the queries visit gives the page itself.
    is_whole = len(lines) and len(all_places[0]) == len(lines)
    page: Any = None if is_whole else blank_page(len(lines), k, _voting(stops[0].columns, for_vote))
    for (_, shard, columns, (own_lines, radius)), places in zip(stops, all_places, strict=True):
        _check_rows(shard, columns)
        if not len(own_lines):
            continue
        some = queries.taken(own_lines)
        if some.radius is not None:
            radius = some.radius
        elif page is not None:
            radius = np.minimum(page[places, -1, DISTANCE], np.inf if radius is None else radius)
        with _placing_errors(queries, shard, note):
            distances, rows = nearest_matrices(
                shard.index, some.table, _request(k, shard, columns, some, radius)
            )
        if page is None:
            page = as_page(distances, rows, columns.first_row, _voting(columns, for_vote))
            continue
        if not (has_any := rows[:, 0] >= 0).all():
            distances, rows, places = distances[has_any], rows[has_any], places[has_any]
        merge_into(
            page, aligned(places), as_page(distances, rows, columns.first_row, _voting(columns, for_vote))
        )
    return [(lines, page)]


def search_within(stops: list[Stop], queries: Queries, note: str) -> Pairs:
    """The rows of these shards that are within the queries' radii."""
    found: list[Pairs] = [(np.empty(0, np.intp), np.empty(0), np.empty(0, np.intp))]
    for _, shard, columns, (lines, _) in stops:
        _check_rows(shard, columns)
        if not len(lines):
            continue
        some = queries.taken(lines)
        with _placing_errors(queries, shard, note):
            request = Request(None, radius=aligned(some.radius))
            distances, rows, offsets = radius_graph(shard.index, some.table, request, True)
        assert distances is not None
        owners, rows = lines.repeat(np.diff(offsets)), rows.astype(np.intp) + columns.first_row
        kept = slice(None) if queries.skip is None else rows != queries.skip[owners]
        found.append((owners[kept], distances[kept], rows[kept]))
    return joined_pairs(found)


def joined_pairs(parts: Sequence[Pairs]) -> Any:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _check_rows(shard: Shard | None, columns: Columns) -> None:
    check_unchanged("X", None if shard is None else shard.checksum, columns.shard_checksum)


def _voting(columns: Columns, for_vote: bool) -> list[np.ndarray]:
    return [each for each in (columns.values, columns.weights) if for_vote and each is not None]


def _request(k: int, shard: Shard, columns: Columns, queries: Queries, radius: Any) -> Request:
    def local(rows: np.ndarray | None) -> np.ndarray | None:
        return None if rows is None else np.clip(rows - columns.first_row, -1, shard.index.n_rows)

    return Request(
        k,
        columns.excluded,
        radius=aligned(radius),
        skip=local(queries.skip),
        after_row=local(queries.after_row),
    )


@contextmanager
def _placing_errors(queries: Queries, shard: Shard, note: str) -> Iterator[None]:
    """A refused value must be named by its row in the block, and not among the visitors of a shard."""
    try:
        try:
            yield
            return
        except RefusedValueError:
            pass
        refuse_values(queries.table, 0, shard.index.metric)
    except ValueError as error:
        error.add_note(note)
        raise


def _take(rows: Any, lines: np.ndarray) -> Any:
    return (
        rows.take(lines, axis=0) if isinstance(rows, np.ndarray) and rows.flags.c_contiguous else rows[lines]
    )


def _readable(rows: Any) -> Any:
    """Sparse rows that were unpickled may not be aligned."""
    return rows.with_data(rows.data) if isinstance(rows, SparseRows) else rows
