"""Cut a call's queries into batches of bounded size, and each batch into chunks for the threads."""

import math
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

import numpy as np

from cknn._progress import Progress
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.searcher import Searcher
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._search.storage.reading import as_readable, is_read_in_place
from cknn._search.storage.table import Table
from cknn._search.workspace import Cancellation
from cknn._threads import lent_threads, run, spans, thread_count

Consumer = Callable[[NeighbourLists], object] | None

PAIR_BYTES = 16
ORDERING_BYTES = 20  # for each query: its home, its place and its number
CONVERTED_VALUE_BYTES = 16  # a frame's own copy of a value, and that as float64
BATCH_BYTES = 16 << 20
CHUNK_BYTES = 4 << 20
# Waking a thread takes tens of microseconds.
LEAST_SHARED_NANOSECONDS = 150_000
CHUNK_NANOSECONDS = 1_500_000
NANOSECONDS_PER_NEIGHBOUR = 20
TYPICAL_LIST_LENGTH = 32
# From here, a radius list costs far more than finding the way to it.
LONG_LIST_LENGTH = 2048


class Schedule:
    """One call's share-out of queries."""

    def __init__(self, searcher: Searcher, request: Request, consume: Consumer) -> None:
        self.main = searcher.segments[0]
        self.searcher = searcher
        self.request = request
        self.consume = consume
        self.cancellation = Cancellation()
        self.nanoseconds = sum(segment.nanoseconds_per_query for segment in searcher.segments)
        self.nanoseconds += NANOSECONDS_PER_NEIGHBOUR * (request.k or TYPICAL_LIST_LENGTH)
        self.threads = thread_count(request.n_jobs)
        self.least_chunk = self.main.block_size

    def search(self, table: Table, numbers: range, progress: Progress) -> None:
        for segment in self.searcher.segments:
            segment.anticipate(len(numbers), self.threads)
        if self._may_hide_long_lists(len(numbers)):
            self._try_first(table, numbers.start, progress)
            numbers = numbers[1:]
        self._limit_threads(len(numbers))
        converted = 0 if is_read_in_place(table) else CONVERTED_VALUE_BYTES * table.shape[1]
        for span in spans(len(numbers), BATCH_BYTES // (ORDERING_BYTES + converted)):
            first = numbers.start + span.start
            self._search_batch(as_readable(table[first : numbers.start + span.stop]), first, progress)

    def _may_hide_long_lists(self, n_queries: int) -> bool:
        """Whether a radius search looks too short to keep the threads busy, and might not be."""
        is_short = self.nanoseconds * n_queries < self.threads * CHUNK_NANOSECONDS
        is_shareable = self.threads > 1 and n_queries > self.threads and len(self.main) > LONG_LIST_LENGTH
        return not self.request.k and is_short and is_shareable

    def _try_first(self, table: Table, number: int, progress: Progress) -> None:
        """Search for one query, and expect the others' lists to be as long."""

        def note_length(lists: Any) -> None:
            if (length := int(lists.offsets[-1])) >= LONG_LIST_LENGTH:
                self.nanoseconds += NANOSECONDS_PER_NEIGHBOUR * length
                self.least_chunk = 1
            self.consume(lists)  # type: ignore[misc]

        query = as_readable(table[number : number + 1])
        self.searcher.search_chunk(query, self.request, note_length, None, number, self.cancellation)
        if progress is not None:
            progress(1)

    def search_tree_rows(self, progress: Progress) -> None:
        """The only segment is a tree, and its rows are the queries. They are in leaf order already."""

        def search_chunk(span: slice) -> None:
            self.searcher.search_positions(self.main, span, self.request, self.consume, self.cancellation)
            if progress is not None:
                progress(span.stop - span.start)

        self._limit_threads(len(self.main))
        self._run(search_chunk, spans(len(self.main), self._chunk_size(len(self.main))))

    def _limit_threads(self, n_queries: int) -> None:
        is_long = self.nanoseconds * n_queries >= LEAST_SHARED_NANOSECONDS
        if self.main.metric.block is not None or not (is_long or self._shares_rows(n_queries)):
            self.threads = 1

    def _search_batch(self, queries: np.ndarray, first_number: int, progress: Progress) -> None:
        def search_chunk(span: slice) -> None:
            if order is None:
                chunk, places, first = queries[span], None, first_number + span.start
            else:
                chunk, places, first = queries, order[span], first_number
            self.searcher.search_chunk(chunk, self.request, self.consume, places, first, self.cancellation)
            if progress is not None:
                progress(span.stop - span.start)

        try:
            order = self.main.order(queries, self._run)
            if self._shares_rows(len(queries)):
                copy_context().run(self._lending_threads, search_chunk, slice(0, len(queries)))
            else:
                self._run(search_chunk, spans(len(queries), self._chunk_size(len(queries))))
            return
        except RefusedValueError:
            pass
        refuse_values(queries, first_number, self.main.metric)

    def _shares_rows(self, n_queries: int) -> bool:
        return self.threads > 1 and self.main.shares_rows(n_queries, self.request.k)

    def _lending_threads(self, work: Callable[[slice], None], task: slice) -> None:
        lent_threads.set(self.threads)
        work(task)

    def _run(self, work: Callable[[slice], None], tasks: list[slice]) -> None:
        run(work, tasks, self.threads, self.cancellation.request)

    def _chunk_size(self, count: int) -> int:
        size = CHUNK_NANOSECONDS / self.nanoseconds
        if self.threads > 1:
            size = min(size, max(count / (4 * self.threads), 2 * LEAST_SHARED_NANOSECONDS / self.nanoseconds))
        held = PAIR_BYTES * self.request.k * (self.request.out is None)
        size = max(min(max(size, self.least_chunk), CHUNK_BYTES / max(held, 1)), 1)
        return math.ceil(count / (self.threads * math.ceil(count / size / self.threads)))
