"""Cut a table of queries into batches of bounded size, and each batch into chunks for the threads."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cknn._search.ordering import order_by
from cknn._search.refusals import RefusedValueError, refuse_values
from cknn._search.rows import as_readable, is_read_in_place
from cknn._search.segments import SKETCH_WIDTH, ScanSegment, Segment, TreeSegment
from cknn._search.tables import Table
from cknn._search.workspace import Cancellation
from cknn._threads import run, spans

Progress = Callable[[int], object]

PAIR_BYTES = 16
ORDERING_BYTES = 20  # for each query: its home, its place and the row that it skips
CONVERTED_VALUE_BYTES = 16  # a frame's own copy of a value, and that as float64
BATCH_BYTES = 16 << 20
CHUNK_BYTES = 4 << 20
# Waking a thread takes tens of microseconds.
LEAST_SHARED_NANOSECONDS = 150_000
CHUNK_NANOSECONDS = 1_500_000
FEWEST_ORDERED_QUERIES = 256
# Sparser queries share no leaves, in any order.
ROWS_PER_ORDERED_QUERY = 128
# A smaller tree stays in cache whatever the order of the queries.
LEAST_ORDERED_BYTES = 1 << 20
ORDER_BUCKETS_LOG2 = 11


class Batch(NamedTuple):
    queries: np.ndarray
    first_number: int
    skip: np.ndarray | None


class Schedule:
    """One call's share-out of queries."""

    def __init__(
        self,
        segments: tuple[Segment, ...],
        table: Table,
        skips_self: bool,
        k: int,
        threads: int,
        progress: Progress | None,
    ) -> None:
        self.main = segments[0]
        self.table = table
        self.skips_self = skips_self
        self.progress = progress
        self.cancellation = Cancellation()
        self.nanoseconds = sum(segment.nanoseconds_per_query for segment in segments) + 20 * k
        is_short = self.nanoseconds * table.shape[0] < LEAST_SHARED_NANOSECONDS
        self.threads = 1 if is_short or self.main.metric.kind == "block" else threads

    def resume(self) -> None:
        """Allow more work after a failure that the caller has dealt with."""
        self.cancellation = Cancellation()

    @property
    def largest_batch(self) -> int:
        converted = 0 if is_read_in_place(self.table) else CONVERTED_VALUE_BYTES * self.table.shape[1]
        return max(BATCH_BYTES // (ORDERING_BYTES + converted), 1)

    def batch(self, span: slice) -> Batch:
        skip = np.arange(span.start, span.stop) if self.skips_self else None
        return Batch(as_readable(self.table[span]), span.start, skip)

    def batches(self) -> Iterator[Batch]:
        return map(self.batch, spans(self.table.shape[0], self.largest_batch))

    def each_chunk(
        self, batch: Batch, work: Callable[[Batch, np.ndarray], None], bytes_per_query: int
    ) -> None:
        """Call `work` with the positions in the batch of each chunk's queries."""

        def work_on(span: slice) -> None:
            work(batch, order[span])
            if self.progress is not None:
                self.progress(span.stop - span.start)

        try:
            order = self._order(batch.queries)
            self._run(work_on, spans(len(order), self._chunk_size(len(order), bytes_per_query)))
            return
        except RefusedValueError:
            pass
        metric = self.main.metric
        refuse_values(batch.queries, batch.first_number, metric.value_range, metric.allows_nan)

    def _run(self, work: Callable[[slice], None], tasks: list[slice]) -> None:
        run(work, tasks, self.threads, self.cancellation.request)

    def _chunk_size(self, count: int, bytes_per_query: int) -> int:
        size = CHUNK_NANOSECONDS / self.nanoseconds
        if self.threads > 1:
            size = min(size, max(count / (4 * self.threads), 2 * LEAST_SHARED_NANOSECONDS / self.nanoseconds))
        size = max(min(max(size, self.main.block_size), CHUNK_BYTES / bytes_per_query), 1)
        return math.ceil(count / (self.threads * math.ceil(count / size / self.threads)))

    def _order(self, queries: np.ndarray) -> np.ndarray:
        """Neighbouring queries meet the same leaves, so leaf order finds those still in cache."""
        main = self.main
        tree = main.outline if isinstance(main, ScanSegment) else main
        count = len(queries)
        fewest = FEWEST_ORDERED_QUERIES
        if isinstance(main, TreeSegment):
            fewest = max(fewest, len(main) // ROWS_PER_ORDERED_QUERY)
        if not isinstance(tree, TreeSegment) or count < fewest or main.rows.nbytes < LEAST_ORDERED_BYTES:
            return np.arange(count)
        homes = np.empty(count, np.intc)
        shift = max(len(tree).bit_length() - ORDER_BUCKETS_LOG2, 0)
        grain = max(2 << shift, 2 * len(tree) // count)

        def locate(span: slice) -> None:
            points = queries[span]
            if isinstance(main, ScanSegment) and main.coder is not None:
                points = np.empty((len(points), SKETCH_WIDTH), np.float32)
                main.coder.sketch(queries[span], points, self.cancellation)
            tree.locate(points, grain, homes[span])

        self._run(locate, spans(count, max((1 << 17) // (queries.shape[1] + 16), 1)))
        return order_by(homes, len(tree), shift)
