"""The index that estimators hold: an immutable list of segments, and the searches over it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cknn._search.batches import PAIR_BYTES, Batch, Progress, Schedule
from cknn._search.building import Builder
from cknn._search.choice import build_segment
from cknn._search.levels import current_level
from cknn._search.metric import Metric
from cknn._search.radius import RadiusLists
from cknn._search.refusals import RefusedValueError, refuse_values
from cknn._search.searcher import Searcher
from cknn._search.segments import Segment, TreeSegment
from cknn._search.tables import Table
from cknn._threads import spans

# Positions within a segment are 32-bit.
LARGEST_SEGMENT = 1 << 30
# Appending rebuilds the last segments as one until each is this many times the size of the next.
SEGMENT_RATIO = 3
TYPICAL_LIST_LENGTH = 32


class Settings(NamedTuple):
    algorithm: str
    leaf_size: int | None
    n_neighbors: int


class Stack:
    """The rows of some segments and then of a table, as one table."""

    def __init__(self, segments: Sequence[Segment], *tables: Table) -> None:
        self.pieces: list[Segment | Table] = [*segments, *tables]
        self.shape = (sum(piece.shape[0] for piece in self.pieces), self.pieces[0].shape[1])
        self.dtype = np.result_type(*(piece.dtype for piece in self.pieces))

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        block = rest = np.empty((stop - start, self.shape[1]), self.dtype)
        for piece in self.pieces:
            count = min(piece.shape[0] - start, len(rest))
            if count > 0:
                if isinstance(piece, Segment):
                    piece.read_into(rest[:count], start)
                else:
                    rest[:count] = piece[start : start + count]
                rest = rest[count:]
            start = max(start - piece.shape[0], 0)
        return block


class Chunk:
    """The neighbours of some of a call's queries."""

    def __init__(
        self,
        index: "Index",
        schedule: Schedule,
        batch: Batch,
        places: np.ndarray,
        k: int,
        excluded: np.ndarray | None,
    ) -> None:
        self._index = index
        self._cancellation = schedule.cancellation
        self._batch = batch
        self._places = places
        self._excluded = excluded
        self.positions = places + batch.first_number if batch.first_number else places
        self.distances, self.rows = index.nearest(
            batch.queries,
            k,
            batch.skip,
            excluded,
            positions=places,
            first_number=batch.first_number,
            cancellation=self._cancellation,
        )

    def ties(
        self, which: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For some of this chunk's queries, the next k rows at exactly `radius`."""
        places = self._places[which]
        skip = None if self._batch.skip is None else self._batch.skip[places]
        return self._index.nearest(
            self._batch.queries[places],
            k,
            skip,
            self._excluded,
            radius,
            after_row,
            cancellation=self._cancellation,
        )


class Index:
    """Training rows, arranged for search. It never changes, so any number of threads may share it.

    `nearest(queries, k, skip=None, excluded=None, radius=None, after_row=None)` searches on the calling
    thread, and returns distances and rows sorted by (distance, row) and padded with (inf, -1). `skip` is a
    row for each query to leave out, `excluded` marks rows that are never neighbours, and `radius` is an
    inclusive cap. With `after_row`, only later rows at exactly that radius are found.

    Where a method takes a table of queries, None stands for the training rows, each leaving itself out.
    """

    def __init__(self, segments: tuple[Segment, ...], settings: Settings) -> None:
        self._segments = segments
        self._settings = settings
        self._searcher = Searcher(segments)
        self.nearest = self._searcher.nearest
        self.metric = segments[0].metric
        self.n_features = self.metric.n_features
        self.n_rows = sum(map(len, segments))
        self.algorithm = "kd_tree" if isinstance(segments[0], TreeSegment) else "brute"

    @classmethod
    def build(
        cls,
        table: Table,
        metric: Metric,
        *,
        algorithm: str = "auto",
        leaf_size: int | None = None,
        n_neighbors: int = 5,
        threads: int = 1,
    ) -> "Index":
        n_rows, width = table.shape
        if metric.kind == "precomputed" and n_rows != width:
            raise ValueError(f"Precomputed matrix must be square. Input is a {n_rows}x{width} matrix.")
        settings = Settings(algorithm, leaf_size, n_neighbors)
        builder = Builder(current_level(), metric, threads)
        pieces = (
            [table] if n_rows <= LARGEST_SEGMENT else [table[span] for span in spans(n_rows, LARGEST_SEGMENT)]
        )
        return cls(tuple(build_segment(builder, piece, *settings) for piece in pieces), settings)

    def appended(self, table: Table, threads: int = 1) -> "Index":
        """An index of these rows and then the table's. Each row is rebuilt O(log n) times in all."""
        if self.metric.kind == "precomputed":
            raise ValueError("Rows cannot be appended to a precomputed distance matrix. Call fit instead.")
        kept = list(self._segments)
        builder = Builder(kept[0].level, self.metric, threads)
        merged: list[Segment] = []
        size = table.shape[0]
        while kept and len(kept[-1]) < SEGMENT_RATIO * size and len(kept[-1]) + size <= LARGEST_SEGMENT:
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        settings = self._settings._replace(algorithm=self.algorithm) if kept else self._settings
        try:
            segment = build_segment(builder, Stack(merged, table)[:] if merged else table, *settings)
        except RefusedValueError:
            pass
        else:
            return Index((*kept, segment), self._settings)
        # The message must name the row in the new table, and not among the merged ones.
        refuse_values(table, 0, self.metric.value_range, self.metric.allows_nan)

    def rows(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A copy of the training rows in their order, in a type that holds them exactly."""
        return Stack(self._segments)[start:stop]

    def _schedule(self, table: Table | None, k: int, threads: int, progress: Progress | None) -> Schedule:
        queries = Stack(self._segments) if table is None else table
        return Schedule(self._segments, queries, table is None, k, threads, progress)

    def kneighbors(
        self,
        table: Table | None,
        k: int,
        *,
        excluded: np.ndarray | None = None,
        return_distance: bool = True,
        threads: int = 1,
        progress: Progress | None = None,
    ) -> tuple[np.ndarray | None, np.ndarray]:
        schedule = self._schedule(table, k, threads, progress)
        shape = (schedule.table.shape[0], k)
        distances, rows = np.empty(shape) if return_distance else None, np.empty(shape, np.intp)

        def search(batch: Batch, places: np.ndarray) -> None:
            first = batch.first_number
            self.nearest(
                batch.queries,
                k,
                batch.skip,
                excluded,
                positions=places,
                first_number=first,
                cancellation=schedule.cancellation,
                out=(None if distances is None else distances[first:], rows[first:]),
            )

        for batch in schedule.batches():
            schedule.each_chunk(batch, search, 1)
        return distances, rows

    def each_chunk(
        self,
        table: Table | None,
        k: int,
        consume: Callable[[Chunk], object],
        *,
        excluded: np.ndarray | None = None,
        bytes_per_query: int = 0,
        threads: int = 1,
        progress: Progress | None = None,
    ) -> None:
        """Hand the k nearest to `consume` a chunk at a time, on any thread and in any order."""
        schedule = self._schedule(table, k, threads, progress)

        def search(batch: Batch, places: np.ndarray) -> None:
            consume(Chunk(self, schedule, batch, places, k, excluded))

        for batch in schedule.batches():
            schedule.each_chunk(batch, search, PAIR_BYTES * k + bytes_per_query)

    def within(
        self,
        table: Table | None,
        radius: float | np.ndarray,
        *,
        return_distance: bool = True,
        threads: int = 1,
        progress: Progress | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Offsets, distances and rows: query i's sorted list runs from offsets[i] to offsets[i + 1].

        Without `return_distance` the distances are empty.
        """
        schedule = self._schedule(table, TYPICAL_LIST_LENGTH, threads, None)
        return RadiusLists(self._searcher, schedule, radius, return_distance).collect(self.n_rows, progress)
