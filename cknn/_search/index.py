"""The index that estimators hold: a list of segments, and the searches over it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.sparse import SparseRows
from cknn._progress import progress_bar
from cknn._search.choose import build_calibrated, build_segment, reviewed_tree_cost, sparse_if_better
from cknn._search.distance.metric import Metric
from cknn._search.filtering import FilteredSearch
from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.held_rows import HeldRows, Numbers, as_array, as_index, find_in, joined, simplest
from cknn._search.ledger import Ledger
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.schedule import Consumer, Schedule
from cknn._search.query.searcher import Origin, Searcher
from cknn._search.segment import Segment
from cknn._search.sparse_scan.build import build_sparse_segment
from cknn._search.sparse_scan.mostly_zero import fills_up
from cknn._search.sparse_scan.segment import SparseSegment
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._search.storage.sparse_tables import (
    Sparsified,
    as_sparse_rows,
    check_graph,
    check_takes_sparse,
    checked_values,
    densified,
    narrowest,
)
from cknn._search.storage.store import Builder, Settings
from cknn._search.storage.table import Table, sample_rows
from cknn._threads import spans, thread_count

# Positions within a segment are 32-bit.
LARGEST_SEGMENT = 1 << 30
# Appending rebuilds the last segments as one until each is this many times the size of the next.
SEGMENT_RATIO = 3
# A segment is rebuilt once this share of it is removed, so a removal costs at most 4 rows' building.
MOST_REMOVED = 0.25

# The state of a row. A resting one is kept, but is never a neighbour.
SEARCHED, RESTING, REMOVED = range(3)

Segments = tuple[Segment, ...]


class Index(Searcher):
    """Training rows, arranged for search. Its answers never change, so any number of threads may share it.

    Rows keep their numbers, of which `n_rows` have been given out. `states` has the state of each, or is
    None while all are searched. `resting` segments only store their rows. `n_removed` counts the removed
    rows that each segment still holds, by the segment's first number.
    """

    def __init__(
        self,
        segments: Segments,
        settings: Settings,
        resting: Segments = (),
        states: np.ndarray | None = None,
        n_removed: dict[int, int] | None = None,
    ) -> None:
        self.settings, self.resting, self.states = settings, resting, states
        self.n_removed = n_removed = n_removed or {}
        self.n_searched = sum(len(each.numbers) - n_removed.get(_key(each), 0) for each in segments)
        self.n_live = self.n_searched + sum(
            len(each.numbers) - n_removed.get(_key(each), 0) for each in resting
        )
        # The queries of a precomputed graph name their candidates themselves.
        is_masked = segments[0].metric.reads_row_numbers or any(_key(each) in n_removed for each in segments)
        super().__init__(
            segments,
            segments[0].ledger,
            None if states is None else len(states),
            states if is_masked else None,
        )
        self.n_features = self.metric.n_features
        self.is_sparse = isinstance(segments[0], SparseSegment)

    @property
    def algorithm(self) -> str:
        return self.segments[0].algorithm

    @classmethod
    def build(
        cls,
        table: Table,
        metric: Metric,
        settings: Settings,
        threads: int = 1,
        states: np.ndarray | None = None,
    ) -> Index:
        """`table` has a line for each row that `states` does not mark as removed."""
        n_rows, width = table.shape[0] if states is None else len(states), table.shape[1]
        if metric.reads_row_numbers and n_rows != width:
            raise ValueError(f"Precomputed matrix must be square. Input is a {n_rows}x{width} matrix.")
        if isinstance(table, SparseRows):
            check_takes_sparse(metric)
            if len(table) and (dense := densified(table, metric)) is not None:
                table, fits_tree = dense
                settings = settings if fits_tree else settings._replace(algorithm="brute")
        builder = Builder(metric, threads, settings)
        if not isinstance(table, SparseRows):
            table = sparse_if_better(builder, table)
        if states is None:
            return cls(searched_segments(builder, table, range(n_rows)), settings)
        try:
            searched, resting = _split(table, states, 0)
            return cls(
                searched_segments(builder, *searched), settings, resting_segments(builder, *resting), states
            )
        except RefusedValueError:
            pass
        refuse_values(table, 0, metric)

    def appended(self, table: Table, threads: int = 1, states: np.ndarray | None = None) -> Index:
        """An index of these rows and then the table's. Each row is rebuilt O(log n) times in all."""
        if self.metric.reads_row_numbers:
            raise ValueError("Rows cannot be appended to a precomputed distance matrix. Call fit instead.")
        if states is not None and not states.any():
            states = None
        all_states = None
        if states is not None or self.states is not None:
            all_states = np.zeros(self.n_rows + table.shape[0], np.uint8)
            all_states[: self.n_rows] = SEARCHED if self.states is None else self.states
            all_states[self.n_rows :] = SEARCHED if states is None else states
        if self.is_sparse and not isinstance(table, SparseRows):
            table = as_sparse_rows(table, self.metric)
            if fills_up(self.values_per_row, self.n_live, table):
                return self._built_anew(table, threads, all_states)
        elif isinstance(table, SparseRows) and not self.is_sparse:
            check_takes_sparse(self.metric)
            if table.shape[0] > self.n_live and densified(table, self.metric) is None:
                return self._built_anew(table, threads, all_states)
            table = table.densely()
        try:
            searched, resting = _split(table, states, self.n_rows)
            before = self.segments
            segments = self._merged(before, *searched, searched_segments, threads)
            stored = self._merged(self.resting, *resting, resting_segments, threads)
            kept = {_key(each) for each in segments + stored if each in before or each in self.resting}
            n_removed = {key: count for key, count in self.n_removed.items() if key in kept}
            return Index(segments, self.settings, stored, all_states, n_removed)
        except RefusedValueError:
            pass
        # The message must name the row in the new table, and not among the merged ones.
        refuse_values(table, 0, self.metric)

    def _built_anew(self, batch: SparseRows, threads: int, states: np.ndarray | None) -> Index:
        """With a batch that may change whether the rows are best held sparse."""
        checked_values(batch, self.metric)
        earlier = [as_sparse_rows(self.rows(), self.metric)] if self.n_live else []
        return Index.build(SparseRows.stacked([*earlier, batch]), self.metric, self.settings, threads, states)

    def without(self, numbers: np.ndarray, n_jobs: int | None = 1) -> Index:
        """An index less these live rows, whose numbers ascend."""
        states = np.zeros(self.n_rows, np.uint8) if self.states is None else self.states.copy()
        states[numbers] = REMOVED
        n_removed = dict(self.n_removed)
        for segment in self.segments + self.resting:
            if count := len(find_in(segment, numbers)[0]):
                n_removed[_key(segment)] = n_removed.get(_key(segment), 0) + count
        return Index(self.segments, self.settings, self.resting, states, n_removed).compacted(
            n_jobs, MOST_REMOVED
        )

    def compacted(self, n_jobs: int | None = 1, share: float = 0) -> Index:
        """With each segment rebuilt that holds more than this share of removed rows."""
        every = self.segments + self.resting
        due = {_key(each) for each in every if self.n_removed.get(_key(each), 0) > share * len(each)}
        if not due:
            return self
        threads = thread_count(n_jobs)

        def rebuilt(segments: Segments, build: Callable) -> Segments:
            kept: list[Segment] = []
            for segment in segments:
                if _key(segment) not in due:
                    kept.append(segment)
                elif len(numbers := self._live_in(segment)):
                    kept += build(self._builder(threads, not kept), HeldRows([segment], numbers)[:], numbers)
            return tuple(kept)

        with StandardFloats():
            segments = rebuilt(self.segments, searched_segments) or self._none_searched()
            resting = rebuilt(self.resting, resting_segments)
        n_removed = {key: count for key, count in self.n_removed.items() if key not in due}
        return Index(segments, self.settings, resting, self.states, n_removed)

    def narrowed(self, numbers: np.ndarray, threads: int = 1) -> Index:
        """An index that searches only these of the searched rows."""
        with StandardFloats():
            rows = HeldRows(self.segments, numbers)[:]
            return Index(
                searched_segments(self._builder(threads, False), rows, simplest(numbers)), self.settings
            )

    @cached_property
    def live(self) -> Numbers:
        """The numbers of the rows that have not been removed."""
        if self.n_live == self.n_rows:
            return range(self.n_rows)
        return np.flatnonzero(self.states != REMOVED)

    def live_rows(self) -> HeldRows:
        return HeldRows(self.segments + self.resting, self.live)

    def rows(self, start: int = 0, stop: int | None = None) -> Any:
        """A copy of the live rows in their order, in a type that holds them exactly."""
        with StandardFloats():
            return self.live_rows()[start:stop]

    def take(self, numbers: np.ndarray) -> Any:
        """A copy of the live rows of these numbers, which may come in any order."""
        distinct, lines = np.unique(numbers, return_inverse=True)
        with StandardFloats():
            return HeldRows(self.segments + self.resting, distinct)[:][lines]

    def some_rows(self) -> np.ndarray:
        """A few training rows from all over, in no order."""
        if self.is_sparse:
            return self.rows(0, 1).toarray()
        rows = self.segments[0].rows
        return rows[:: len(rows) // 64 + 1]

    @property
    def values_per_row(self) -> float:
        if not self.is_sparse:
            return self.n_features
        tables = [segment.table for segment in self.segments + self.resting]  # type: ignore[attr-defined]
        return sum(len(table.data) for table in tables) / sum(map(len, tables))

    @property
    def measures_any_row(self) -> bool:
        """Whether a request may list rows."""
        return self.metric.block is None and all(each.can_measure_rows for each in self.segments)

    def stored_places(self, numbers: np.ndarray) -> tuple[Segments, np.ndarray]:
        """The segments, and a line for each with where it stores each of these rows, or -1."""
        segments = self.segments
        found = np.empty((len(segments), len(numbers)), np.intp)
        for line, segment in zip(found, segments, strict=True):
            own = segment.numbers
            if isinstance(own, range):
                places, is_held = numbers - own.start, (numbers >= own.start) & (numbers < own.stop)
            else:
                places = own.searchsorted(numbers)
                is_held = own.take(places, mode="clip") == numbers
            line[:] = np.where(is_held, segment.stored_places(places * is_held), -1)
        return segments, found

    def as_lists(
        self, distances: np.ndarray, rows: np.ndarray, queries: np.ndarray | None, request: Request
    ) -> NeighbourLists:
        """A whole call's result as lists. Given its queries, they can fetch further ties."""
        queries = None if queries is None else self._of_own_kind(queries, request)[:]
        return NeighbourLists(distances, rows, source=Origin(self, request, queries))

    def _search_in_batches(
        self, queries: Table | None, request: Request, consume: Consumer, numbers: range | None
    ) -> None:
        """`search`, for a call that is not short, or has a filter."""
        if queries is None:
            request.leave_out(None if self.n_live == self.n_rows else as_array(self.live))
            queries = self.live_rows()
        # Further ties are fetched from the queries by number, which rows in leaf order do not allow.
        is_every_row = request.skips_self and numbers is None and request.k and not request.wants_ties
        numbers = range(queries.shape[0]) if numbers is None else numbers
        if request.needs_plan:
            request.exclude(self.states)
            return FilteredSearch(self, queries, request, consume, numbers).search()
        if self.metric.inspect and not numbers.start and not isinstance(queries, HeldRows):
            self.metric.inspect(queries)
        queries = self._of_own_kind(queries, request)
        with StandardFloats(), progress_bar(request.verbose, len(numbers)) as progress:
            self._review_choice(queries, len(numbers), request)
            schedule = Schedule(self, request, consume)
            if is_every_row and schedule.main.algorithm == "kd_tree" and len(schedule.main) == self.n_rows:
                return schedule.search_tree_rows(progress)
            return schedule.search(queries, numbers, progress)

    def _of_own_kind(self, queries: Table, request: Request) -> Table:
        """Sparse for sparse segments, and dense for dense ones. A precomputed graph reads no segment."""
        is_own = isinstance(queries, HeldRows)
        if self.metric.reads_row_numbers and (isinstance(queries, SparseRows) or (self.is_sparse and is_own)):
            if request.k:
                check_graph(queries[:], request, self.states)  # type: ignore[arg-type]
            return queries
        if isinstance(queries, SparseRows):
            return queries if self.is_sparse else queries.densely()
        return Sparsified(queries, self.metric) if self.is_sparse and not is_own else queries

    def _review_choice(self, queries: Table, n_queries: int, request: Request) -> None:
        main = self.segments[0]
        if request.k and main.ledger is not None and main.ledger.takes_review(n_queries):
            cost = reviewed_tree_cost(main, _rows_of(main), queries, request.k + request.skips_self)
            if main.ledger.revise(cost, n_queries):
                self._rebuild(main.ledger, request.n_jobs)

    def _rebuild(self, ledger: Ledger, n_jobs: object) -> None:
        """Change to the algorithm that real queries have shown to be quicker."""
        settings = self.settings._replace(algorithm=ledger.rival_algorithm)
        try:
            segments = tuple(
                build_calibrated(Builder(old.metric, thread_count(n_jobs), settings), _rows_of(old)).numbered(
                    old.numbers
                )
                for old in self.segments
            )
        except MemoryError:  # The search can go on as it is.
            return ledger.reopen()
        except BaseException:
            ledger.reopen()
            raise
        segments[0].ledger, segments[0].nanoseconds_per_query = ledger.swapped(), ledger.rival.query
        self._line_up(segments, segments[0].ledger)

    def _builder(self, threads: int, is_first: bool) -> Builder:
        """Only the first segment chooses its algorithm."""
        settings = self.settings if is_first else self.settings._replace(algorithm=self.algorithm)
        return Builder(self.metric, threads, settings)

    def _none_searched(self) -> Segments:
        return searched_segments(self._builder(1, True), self.rows(0, 0), range(0))

    def _live_in(self, segment: Segment) -> Numbers:
        numbers = segment.numbers
        if self.states is None or _key(segment) not in self.n_removed:
            return numbers
        return simplest(as_array(numbers)[self.states[as_index(numbers)] != REMOVED])

    def _merged(
        self, segments: Segments, table: Any, numbers: Numbers, build: Callable, threads: int
    ) -> Segments:
        """With the table's rows, and the last few segments rebuilt as one with them."""
        n_kept, size = len(segments), len(numbers)
        if not size:
            return segments
        while n_kept and len(segments[n_kept - 1]) < min(SEGMENT_RATIO * size, LARGEST_SEGMENT - size + 1):
            n_kept -= 1
            size += len(segments[n_kept])
        if merged := segments[n_kept:]:
            earlier = HeldRows(merged, joined([self._live_in(segment) for segment in merged]))
            table, numbers = _stacked(earlier, table), joined([earlier.numbers, numbers])
        return segments[:n_kept] + build(self._builder(threads, not n_kept), table, numbers)


def _key(segment: Segment) -> int:
    return int(segment.numbers[0]) if len(segment.numbers) else -1


def _rows_of(segment: Segment) -> Table:
    """In their order, and with no copy where the segment holds them so."""
    return segment.rows if isinstance(segment, FloatScanSegment) else HeldRows([segment], segment.numbers)[:]


def _split(table: Table, states: np.ndarray | None, first: int) -> Sequence[tuple[Any, Numbers]]:
    """The searched rows with their numbers, and then the resting ones."""
    if states is None:
        return (table, range(first, first + table.shape[0])), (table, range(0))
    kept, whole = states[states != REMOVED], table[:]
    parts = [
        (np.flatnonzero(kept == state), np.flatnonzero(states == state)) for state in (SEARCHED, RESTING)
    ]
    return [(_lines_of(whole, simplest(lines)), simplest(first + numbers)) for lines, numbers in parts]


def _lines_of(table: Any, lines: Numbers) -> Any:
    # Where `take` need not first copy the whole, it is several times quicker than indexing.
    is_plain = isinstance(table, np.ndarray) and table.flags.c_contiguous and not isinstance(lines, range)
    return table.take(lines, axis=0) if is_plain else table[as_index(lines)]


def _stacked(earlier: HeldRows, table: Table) -> Table:
    if isinstance(table, SparseRows):
        return SparseRows.stacked([earlier[:], table])
    n_earlier, width = earlier.shape
    block = np.empty((n_earlier + table.shape[0], width), np.result_type(earlier.dtype, table.dtype))
    earlier.read_into(block[:n_earlier])
    block[n_earlier:] = table[:]
    return block


def searched_segments(builder: Builder, table: Table, numbers: Numbers) -> Segments:
    """An index needs a segment, so for no rows there is one that holds a blank, which has no number."""
    if not len(numbers):
        blank = np.zeros((1, table.shape[1])) if not isinstance(table, SparseRows) else _blank_of(table)
        return (_only_stored(builder, blank).numbered(range(0)),)
    build: Callable = build_sparse_segment if isinstance(table, SparseRows) else build_segment
    if len(numbers) <= LARGEST_SEGMENT:
        return (build(builder, table).numbered(numbers),)
    return tuple(build(builder, table[s]).numbered(numbers[s]) for s in spans(len(numbers), LARGEST_SEGMENT))


def _blank_of(table: SparseRows) -> Any:
    return SparseRows(table.data[:0], table.indices[:0], np.zeros(2, np.int32), table.shape[1])


def resting_segments(builder: Builder, table: Table, numbers: Numbers) -> Segments:
    return (_only_stored(builder, table).numbered(numbers),) if len(numbers) else ()


def _only_stored(builder: Builder, table: Table) -> Segment:
    if not isinstance(table, SparseRows):
        return Segment(builder.metric, builder.store_rows(table, sample_rows(table, 64)))
    checked_values(table, builder.metric)
    return SparseSegment(builder.metric, SparseRows.stacked([table.with_data(narrowest(table.data))]))
