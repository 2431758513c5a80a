"""Radius searches that need no distances: counts, and rows in ascending order.

They are for a plain index, of which every row may be a neighbour.
"""

from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.vectors import as_reals
from cknn._search.collect import ResultSize
from cknn._search.index import Index
from cknn._search.query.boxing import Boxer
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.schedule import Schedule
from cknn._search.storage.table import Table
from cknn._search.tree.balls import balls_of
from cknn._threads import run, thread_count

_LIST_ENTRY_BYTES = 8
_ARRAY_PAIR_BYTES = 24  # a row while it waits, and then the pair
_SET_PAIR_BYTES = 100


def counts_within(index: Index, queries: Table, radius: np.ndarray, n_jobs: int | None) -> np.ndarray:
    counts = np.empty(queries.shape[0], np.intp)

    def keep(lists: NeighbourLists) -> None:
        counts[lists.lines] = lists.offsets[1:] - lists.offsets[:-1]

    _search(index, queries, Request(None, None, n_jobs, radius=radius), keep, counts_only=True)
    return counts


def pairs_within(index: Index, queries: Table, radii: Any, n_jobs: int | None) -> np.ndarray:
    """For each radius as the user gave them, the number of pairs of a query and a row."""
    radii = np.atleast_1d(as_reals(radii, "r")).astype(np.float64)
    if radii.ndim != 1 or np.isnan(radii).any():
        raise ValueError("r must be a number or a 1d array of numbers, with no NaN.")
    counts = [counts_within(index, queries, np.array(radius), n_jobs).sum() for radius in radii]
    return np.array(counts, np.intp)


def lists_within(index: Index, queries: Table, radius: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """An object array, with a Python list of rows for each query."""
    request = Request(None, None, n_jobs, radius=radius)
    size = ResultSize(index, queries, request, _LIST_ENTRY_BYTES)
    found, boxer = np.empty(size.n_queries, object), Boxer(index.n_rows, size.n_queries)

    def keep(lists: NeighbourLists) -> None:
        size.add(len(lists.rows))
        boxer.write_lists(found, lists)

    _search(index, queries, request, keep)
    return found


def pair_set(index: Index, radius: np.ndarray, n_jobs: int | None) -> set[tuple[int, int]]:
    """Each (i, j) of the index's rows with i < j."""
    pairs: set[tuple[int, int]] = set()
    boxer = Boxer(index.n_rows, index.n_rows)
    for lists in _later_rows(index, radius, n_jobs, _SET_PAIR_BYTES):
        boxer.add_pairs(pairs, lists)
    return pairs


def pair_array(index: Index, radius: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The same, in ascending order."""
    held = _later_rows(index, radius, n_jobs, _ARRAY_PAIR_BYTES)
    starts = np.zeros(index.n_rows + 1, np.intp)
    for lists in held:
        starts[1:][lists.lines] = np.diff(lists.offsets)
    pairs = np.empty((starts.cumsum(out=starts)[-1], 2), np.intp)
    run(lambda lists: lists.copy_pairs_into(starts, pairs), held, thread_count(n_jobs))
    return pairs


def _later_rows(
    index: Index, radius: np.ndarray, n_jobs: int | None, pair_bytes: int
) -> list[NeighbourLists]:
    request, rows = Request(None, None, n_jobs, radius=radius), index.rows()
    size = ResultSize(index, rows, request, pair_bytes // 2)  # It expects each pair from both ends.
    held = []

    def keep(lists: NeighbourLists) -> None:
        size.add(2 * len(lists.rows))
        held.append(lists)

    _search(index, rows, request, keep, later_only=True)
    return held


def _search(
    index: Index,
    queries: Table,
    request: Request,
    consume: Any,
    counts_only: bool = False,
    later_only: bool = False,
) -> None:
    balls = balls_of(index.segments)
    if balls is None or not isinstance(queries, np.ndarray):
        request.wants_order = False
        index.search(
            queries, request, consume if counts_only else lambda lists: consume(_ascending(lists, later_only))
        )
        return
    balls.counts_only, balls.later_only = counts_only, later_only
    if len(queries) <= balls.segments[0].inline_queries:
        balls.search_chunk(queries, request, consume)
        return
    with StandardFloats():
        Schedule(balls, request, consume).search(queries, range(len(queries)), None)  # type: ignore[arg-type]


def _ascending(lists: NeighbourLists, later_only: bool) -> NeighbourLists:
    rows, lines = lists.rows, np.arange(len(lists)).repeat(np.diff(lists.offsets))
    if later_only:
        is_later = rows > (lines if lists.numbers is None else lists.numbers[lines])
        rows, lines = rows[is_later], lines[is_later]
    shifts = lines * (rows.max(initial=0) + 1)
    offsets = lines.searchsorted(np.arange(len(lists) + 1))
    return NeighbourLists(None, np.sort(shifts + rows) - shifts, offsets, lists.numbers)  # type: ignore[arg-type]
