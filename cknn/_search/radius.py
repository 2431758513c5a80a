"""Gather the lists of a radius search, whose lengths are not known beforehand, in bounded extra memory."""

import sys

import numpy as np

from cknn._search.batches import PAIR_BYTES, Batch, Progress, Schedule
from cknn._search.ordering import scatter_lists
from cknn._search.searcher import Searcher
from cknn._search.workspace import ListsTooLong

# A batch's lists are held apart until it ends. It aims at this many pairs a thread, and stops at twice.
PAIRS_PER_THREAD = 1 << 19


class RadiusLists:
    def __init__(
        self, searcher: Searcher, schedule: Schedule, radius: float | np.ndarray, with_distances: bool
    ) -> None:
        self.searcher = searcher
        self.schedule = schedule
        self.radii = np.broadcast_to(np.asarray(radius, np.float64), schedule.table.shape[0])
        self.offsets = np.zeros(len(self.radii) + 1, np.intp)
        self.distances, self.rows = np.empty(0), np.empty(0, np.intp)
        self.with_distances = with_distances

    def collect(self, longest: int, progress: Progress | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Size each batch by the length of the lists before it, starting from the longest possible."""
        threads = self.schedule.threads
        start, length = 0, longest
        while start < len(self.radii):
            size = min(threads * max(PAIRS_PER_THREAD // length, 1), self.schedule.largest_batch)
            stop = min(start + size, len(self.radii))
            try:
                self._add_batch(slice(start, stop), length)
            except ListsTooLong:
                self.schedule.resume()
                length *= 8
                continue
            if progress is not None:
                progress(stop - start)
            found = int(self.offsets[stop] - self.offsets[start])
            start, length = stop, max(found // (stop - start) + 1, length // 64)
        return self.offsets, self.distances, self.rows

    def _add_batch(self, span: slice, length: int) -> None:
        schedule = self.schedule
        radii, ends = np.ascontiguousarray(self.radii[span]), self.offsets[span.start + 1 : span.stop + 1]
        most_pairs = 2 * PAIRS_PER_THREAD if len(radii) > schedule.threads else sys.maxsize
        chunks = []

        def search(batch: Batch, places: np.ndarray) -> None:
            lists = self.searcher.within(
                batch.queries,
                radii,
                batch.skip,
                places,
                batch.first_number,
                ends,
                most_pairs,
                schedule.cancellation,
            )
            chunks.append((places, *lists))
            if sum(len(rows) for _, _, rows in chunks) > most_pairs * schedule.threads:
                raise ListsTooLong

        schedule.each_chunk(schedule.batch(span), search, PAIR_BYTES * length)
        np.cumsum(ends, out=ends)
        ends += self.offsets[span.start]
        self.rows.resize(ends[-1], refcheck=False)
        self.distances.resize(ends[-1] * self.with_distances, refcheck=False)
        for places, distances, rows in chunks:
            scatter_lists(rows, places, self.offsets[span.start :], self.rows)
            if self.with_distances:
                scatter_lists(distances, places, self.offsets[span.start :], self.distances)
