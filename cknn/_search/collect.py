"""Gather a call's lists into what users get: matrices, arrays of arrays, or the arrays of a sparse graph.

None of these holds much beside its result, and each refuses at once a result that memory cannot hold.
"""

from _thread import allocate_lock
from typing import Any

import numpy as np

from cknn._machine import check_memory, fits_in_memory
from cknn._progress import progress_bar
from cknn._search.index import Index
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.storage.reading import scattered
from cknn._search.storage.table import Table
from cknn._threads import run, thread_count

# A graph's lists are held apart until a span of queries ends. It aims at this many pairs a thread.
PAIRS_PER_THREAD = 1 << 19
PAIRS_BEFORE_PROJECTING = 1 << 22
PROJECTED_QUERIES = 16

Graph = tuple[np.ndarray | None, np.ndarray, np.ndarray]  # distances, rows and offsets


def nearest_matrices(
    index: Index, queries: Table | None, request: Request, with_distances: bool = True
) -> tuple[Any, np.ndarray]:
    out = request.into_matrices(index.n_live if queries is None else queries.shape[0], with_distances)
    index.search(queries, request, None)
    return out


def nearest_graph(index: Index, queries: Table | None, request: Request, with_distances: bool) -> Graph:
    shape = (index.n_live if queries is None else queries.shape[0], request.k)
    check_memory(shape[0] * shape[1] * 12, "The graph", "Ask for fewer neighbours.")
    rows = np.empty(shape, _index_type(index, shape[0] * shape[1]))
    distances = np.empty(shape) if with_distances else None

    def write(lists: NeighbourLists) -> None:
        rows[lists.lines] = lists.rows
        if distances is not None:
            distances[lists.lines] = lists.distances

    index.search(queries, request, write)
    return distances, rows, np.arange(0, rows.size + 1, request.k, dtype=rows.dtype)


def radius_arrays(
    index: Index, queries: Table | None, request: Request, with_distances: bool = True
) -> tuple[np.ndarray | None, np.ndarray]:
    """Object arrays, with an array for each query."""
    size = ResultSize(index, queries, request, 8 + 8 * with_distances)
    rows = np.empty(size.n_queries, object)
    distances = np.empty(size.n_queries, object) if with_distances else None

    def keep(lists: NeighbourLists) -> None:
        size.add(len(lists.rows))
        lists.split_into(rows, lists.rows)
        if distances is not None:
            lists.split_into(distances, lists.distances)

    index.search(queries, request, keep)
    return distances, rows


def radius_graph(index: Index, queries: Table | None, request: Request, with_distances: bool) -> Graph:
    """Each span of queries is sized by the lengths of the lists before it, starting from the longest."""
    size = ResultSize(index, queries, request, 12)
    n_queries, threads = size.n_queries, thread_count(request.n_jobs)
    offsets = np.zeros(n_queries + 1, np.intp)
    distances = np.empty(0)
    rows: np.ndarray = np.empty(0, _index_type(index, 0))
    held: list[NeighbourLists] = []
    start, length = 0, index.n_rows

    def hold(lists: NeighbourLists) -> None:
        held.append(lists)
        if stop - start > threads and sum(len(each.rows) for each in held) > 2 * threads * PAIRS_PER_THREAD:
            raise _SpanTooLong

    with progress_bar(request.verbose, n_queries) as progress:
        quiet = request.quiet(request.n_jobs)
        while start < n_queries:
            stop = min(start + threads * max(PAIRS_PER_THREAD // length, 1), n_queries)
            held.clear()
            try:
                index.search(queries, quiet, hold, range(start, stop))
            except _SpanTooLong:
                length *= 8
                continue
            found = sum(len(lists.rows) for lists in held)
            size.add(found)
            for lists in held:
                offsets[1:][lists.lines] = np.diff(lists.offsets)
            np.cumsum(offsets[start : stop + 1], out=offsets[start : stop + 1])
            rows.resize(offsets[stop], refcheck=False)
            distances.resize(offsets[stop] * with_distances, refcheck=False)
            run(
                lambda lists: lists.copy_into(offsets, rows, distances if with_distances else None),
                held,
                threads,
            )
            if progress is not None:
                progress(stop - start)
            start, length = stop, max(found // (stop - start) + 1, length // 64)
    return distances if with_distances else None, rows, offsets


def _index_type(index: Index, n_pairs: int) -> type:
    """The one that SciPy would convert to."""
    return np.int32 if max(index.n_rows, n_pairs) < 2**31 else np.int64


class _SpanTooLong(Exception):
    pass


class ResultSize:
    """Watches a radius search grow, and once it is large, projects its end from a sample of the queries."""

    def __init__(self, index: Index, queries: Table | None, request: Request, pair_bytes: int) -> None:
        self.index, self.queries, self.request, self.pair_bytes = index, queries, request, pair_bytes
        self.n_queries = index.n_live if queries is None else queries.shape[0]
        self.n_pairs = 0
        self.lock = allocate_lock()
        self.is_projected = fits_in_memory(self.n_queries * index.n_rows * pair_bytes)

    def add(self, n_pairs: int) -> None:
        with self.lock:  # The other threads wait for a projection, and so stop growing the result.
            self.n_pairs += n_pairs
            self._check()

    def _check(self) -> None:
        expected = float(self.n_pairs)
        if expected > PAIRS_BEFORE_PROJECTING and not self.is_projected:
            self.is_projected = True
            lengths = self._sampled_lengths()
            # A few long lists in the sample must not have a result refused that would have fitted.
            least = (lengths.mean() - 4 * lengths.std() / len(lengths) ** 0.5) * self.n_queries
            if not fits_in_memory(least * self.pair_bytes):
                expected = lengths.mean() * self.n_queries
        check_memory(
            expected * self.pair_bytes, "The neighbours", "Use a smaller radius, or fewer queries a call."
        )

    def _sampled_lengths(self) -> np.ndarray:
        lengths: list[int] = []
        request = self.request.quiet(1)
        request.wants_order = False
        for number in scattered(self.n_queries, min(PROJECTED_QUERIES, self.n_queries)).tolist():
            self.index.search(
                self.queries,
                request,
                lambda lists: lengths.append(len(lists.rows)),
                range(number, number + 1),
            )
        return np.array(lengths)
