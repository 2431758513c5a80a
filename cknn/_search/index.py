"""The index that estimators hold: an immutable list of segments, and the searches over it."""

from collections.abc import Sequence

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._progress import progress_bar
from cknn._search.choose import build_segment
from cknn._search.distance.metric import Metric
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.schedule import Consumer, Schedule
from cknn._search.query.searcher import Origin, Searcher
from cknn._search.segment import Segment
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._search.storage.store import Builder, Settings
from cknn._search.storage.table import Table
from cknn._threads import spans

# Positions within a segment are 32-bit.
LARGEST_SEGMENT = 1 << 30
# Appending rebuilds the last segments as one until each is this many times the size of the next.
SEGMENT_RATIO = 3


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


class Index(Searcher):
    """Training rows, arranged for search. It never changes, so any number of threads may share it."""

    def __init__(self, segments: tuple[Segment, ...], settings: Settings) -> None:
        super().__init__(segments)
        self._settings = settings
        self.n_features = self.metric.n_features
        self.algorithm = segments[0].algorithm

    @classmethod
    def build(cls, table: Table, metric: Metric, settings: Settings, threads: int = 1) -> "Index":
        n_rows, width = table.shape
        if metric.reads_row_numbers and n_rows != width:
            raise ValueError(f"Precomputed matrix must be square. Input is a {n_rows}x{width} matrix.")
        builder = Builder(metric, threads, settings)
        pieces = [table] if n_rows <= LARGEST_SEGMENT else [table[s] for s in spans(n_rows, LARGEST_SEGMENT)]
        return cls(tuple(build_segment(builder, piece) for piece in pieces), settings)

    def appended(self, table: Table, threads: int = 1) -> "Index":
        """An index of these rows and then the table's. Each row is rebuilt O(log n) times in all."""
        if self.metric.reads_row_numbers:
            raise ValueError("Rows cannot be appended to a precomputed distance matrix. Call fit instead.")
        kept = list(self.segments)
        merged: list[Segment] = []
        size = table.shape[0]
        while kept and len(kept[-1]) < SEGMENT_RATIO * size and len(kept[-1]) + size <= LARGEST_SEGMENT:
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        settings = self._settings._replace(algorithm=self.algorithm) if kept else self._settings
        try:
            segment = build_segment(
                Builder(self.metric, threads, settings), Stack(merged, table)[:] if merged else table
            )
        except RefusedValueError:
            pass
        else:
            return Index((*kept, segment), self._settings)
        # The message must name the row in the new table, and not among the merged ones.
        refuse_values(table, 0, self.metric)

    def rows(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A copy of the training rows in their order, in a type that holds them exactly."""
        with StandardFloats():
            return Stack(self.segments)[start:stop]

    def some_rows(self) -> np.ndarray:
        """A few training rows from all over, in no order."""
        rows = self.segments[0].rows
        return rows[:: len(rows) // 64 + 1]

    def _search_in_batches(
        self, queries: Table | None, request: Request, consume: Consumer, numbers: range | None
    ) -> None:
        """`search`, for a call that is not short."""
        if queries is None:
            request.skips_self = True
            queries = Stack(self.segments)
        elif self.metric.inspect and not (numbers and numbers.start):
            self.metric.inspect(queries)
        numbers = range(queries.shape[0]) if numbers is None else numbers
        with StandardFloats(), progress_bar(request.verbose, len(numbers)) as progress:
            Schedule(self, request, consume).search(queries, numbers, progress)

    def as_lists(
        self, distances: np.ndarray, rows: np.ndarray, queries: np.ndarray | None, request: Request
    ) -> NeighbourLists:
        """A whole call's result as lists. Given its queries, they can fetch further ties."""
        return NeighbourLists(distances, rows, source=Origin(self, request, queries))
