"""The index that estimators hold: a list of segments, and the searches over it."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.sparse import SparseRows
from cknn._progress import progress_bar
from cknn._search.choose import build_calibrated, build_segment
from cknn._search.distance.metric import Metric
from cknn._search.ledger import Ledger
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.schedule import Consumer, Schedule
from cknn._search.query.searcher import Origin, Searcher
from cknn._search.segment import Segment
from cknn._search.sparse_scan.build import build_sparse_segment
from cknn._search.sparse_scan.segment import SparseSegment
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._search.storage.sparse_tables import (
    Sparsified,
    as_sparse_rows,
    check_graph,
    check_takes_sparse,
    checked_values,
    densified,
)
from cknn._search.storage.store import Builder, Settings
from cknn._search.storage.table import Table
from cknn._threads import spans, thread_count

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

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.shape[0])
        if isinstance(self.pieces[0], SparseSegment):
            tables: list = [getattr(piece, "table", piece) for piece in self.pieces]
            firsts = accumulate(map(len, tables), initial=0)
            return SparseRows.stacked(
                [
                    table[max(start - first, 0) : max(stop - first, 0)]
                    for table, first in zip(tables, firsts, strict=False)
                ]
            )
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
    """Training rows, arranged for search. Its answers never change, so any number of threads may share it."""

    def __init__(self, segments: tuple[Segment, ...], settings: Settings) -> None:
        super().__init__(segments, segments[0].ledger)
        self._settings = settings
        self.n_features = self.metric.n_features
        self.is_sparse = isinstance(segments[0], SparseSegment)

    @property
    def algorithm(self) -> str:
        return self.segments[0].algorithm

    @classmethod
    def build(cls, table: Table, metric: Metric, settings: Settings, threads: int = 1) -> "Index":
        n_rows, width = table.shape
        if metric.reads_row_numbers and n_rows != width:
            raise ValueError(f"Precomputed matrix must be square. Input is a {n_rows}x{width} matrix.")
        if isinstance(table, SparseRows):
            check_takes_sparse(metric)
            if (dense := densified(table, metric)) is None:
                return cls((build_sparse_segment(Builder(metric, threads), table),), settings)
            table, fits_tree = dense
            settings = settings if fits_tree else settings._replace(algorithm="brute")
        builder = Builder(metric, threads, settings)
        pieces = [table] if n_rows <= LARGEST_SEGMENT else [table[s] for s in spans(n_rows, LARGEST_SEGMENT)]
        return cls(tuple(build_segment(builder, piece) for piece in pieces), settings)

    def appended(self, table: Table, threads: int = 1) -> "Index":
        """An index of these rows and then the table's. Each row is rebuilt O(log n) times in all."""
        if self.metric.reads_row_numbers:
            raise ValueError("Rows cannot be appended to a precomputed distance matrix. Call fit instead.")
        if self.is_sparse:
            table = as_sparse_rows(table, self.metric)
        elif isinstance(table, SparseRows):
            check_takes_sparse(self.metric)
            if table.shape[0] > self.n_rows and densified(table, self.metric) is None:
                checked_values(table, self.metric)
                everything = SparseRows.stacked([as_sparse_rows(Stack(self.segments), self.metric), table])
                return Index.build(everything, self.metric, self._settings, threads)
            table = table.densely()
        kept = list(self.segments)
        merged: list[Segment] = []
        size = table.shape[0]
        while kept and len(kept[-1]) < SEGMENT_RATIO * size and len(kept[-1]) + size <= LARGEST_SEGMENT:
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        settings = self._settings._replace(algorithm=self.algorithm) if kept else self._settings
        try:
            build: Callable = build_sparse_segment if self.is_sparse else build_segment
            segment = build(
                Builder(self.metric, threads, settings), Stack(merged, table)[:] if merged else table
            )
        except RefusedValueError:
            pass
        else:
            return Index((*kept, segment), self._settings)
        # The message must name the row in the new table, and not among the merged ones.
        refuse_values(table, 0, self.metric)

    def _rebuild(self, ledger: Ledger, n_jobs: object) -> None:
        """Change to the algorithm that real queries have shown to be quicker."""
        settings = self._settings._replace(algorithm=ledger.rival_algorithm)
        try:
            segments = tuple(
                build_calibrated(Builder(old.metric, thread_count(n_jobs), settings), Stack([old])[:])
                for old in self.segments
            )
        except MemoryError:  # The search can go on as it is.
            return ledger.reopen()
        except BaseException:
            ledger.reopen()
            raise
        segments[0].ledger, segments[0].nanoseconds_per_query = ledger.swapped(), ledger.rival.query
        self._line_up(segments, segments[0].ledger)

    def rows(self, start: int = 0, stop: int | None = None) -> Any:
        """A copy of the training rows in their order, in a type that holds them exactly."""
        with StandardFloats():
            return Stack(self.segments)[start:stop]

    def some_rows(self) -> np.ndarray:
        """A few training rows from all over, in no order."""
        if self.is_sparse:
            return self.rows(0, 1).toarray()
        rows = self.segments[0].rows
        return rows[:: len(rows) // 64 + 1]

    def _search_in_batches(
        self, queries: Table | None, request: Request, consume: Consumer, numbers: range | None
    ) -> None:
        """`search`, for a call that is not short."""
        # Further ties are fetched from the queries by number, which rows in leaf order do not allow.
        is_every_row = queries is None and numbers is None and request.k and not request.wants_ties
        if queries is None:
            request.skips_self = True
            queries = Stack(self.segments)
        elif self.metric.inspect and not (numbers and numbers.start):
            self.metric.inspect(queries)
        queries = self._of_own_kind(queries, request)
        numbers = range(queries.shape[0]) if numbers is None else numbers
        with StandardFloats(), progress_bar(request.verbose, len(numbers)) as progress:
            schedule = Schedule(self, request, consume)
            if is_every_row and schedule.main.algorithm == "kd_tree" and len(schedule.main) == self.n_rows:
                schedule.search_tree_rows(progress)
            else:
                schedule.search(queries, numbers, progress)

    def _of_own_kind(self, queries: Table, request: Request) -> Table:
        """Sparse for sparse segments, and dense for dense ones. A precomputed graph reads no segment."""
        if self.metric.reads_row_numbers and (
            isinstance(queries, SparseRows) or (self.is_sparse and request.skips_self)
        ):
            if request.k:
                check_graph(queries[:], request)  # type: ignore[arg-type]
            return queries
        if isinstance(queries, SparseRows):
            return queries if self.is_sparse else queries.densely()
        return Sparsified(queries, self.metric) if self.is_sparse and not request.skips_self else queries

    def as_lists(
        self, distances: np.ndarray, rows: np.ndarray, queries: np.ndarray | None, request: Request
    ) -> NeighbourLists:
        """A whole call's result as lists. Given its queries, they can fetch further ties."""
        queries = None if queries is None else self._of_own_kind(queries, request)[:]
        return NeighbourLists(distances, rows, source=Origin(self, request, queries))
