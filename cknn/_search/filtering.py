"""Search where a request allows only some rows, in whichever of three ways should cost least.

MASKED searches the whole index, and the nearest sets turn the other rows away. LISTED measures each allowed
row. NARROWED builds an index of the allowed rows, for this call alone. The nearest sets apply the whole
filter in all three, so the choice changes speed alone.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.sparse import SparseRows
from cknn._progress import Progress, progress_bar
from cknn._search.held_rows import HeldRows
from cknn._search.query.groups import order_of
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.query.schedule import TYPICAL_LIST_LENGTH, Consumer
from cknn._search.storage.bad_values import RefusedValueError, refuse_values
from cknn._threads import run, thread_count

MASKED, LISTED, NARROWED = range(3)

# In nanoseconds of one core.
TURNING_A_ROW_AWAY = 40
LISTING = 20_000
MEASURING_A_ROW = 6
MEASURING_A_VALUE = 0.25
MEASURING_AN_ENTRY = 8
CALLING_A_FUNCTION = 50
STREAMING_A_VALUE = 0.08  # which a scan does once, however few its queries are
NARROWING = 400_000
COPYING_A_VALUE = 2
GROWING_A_TREE_BY_A_ROW = 50
# Turned-away rows may lie all around a query. Where that would matter, a few queries show if they do.
PROBES = 4
FEWEST_PROBED_QUERIES = 32


class FilteredSearch:
    """One call. `lines` name some of its queries, in ascending order."""

    def __init__(self, index: Any, queries: Any, request: Request, consume: Consumer, numbers: range) -> None:
        self.index, self.queries, self.request, self.consume = index, queries, request, consume
        self.numbers = numbers
        self.threads = thread_count(request.n_jobs)
        self.progress: Progress = None
        self.first = 0  # the number of the first query that is at hand

    def search(self) -> None:
        index, request = self.index, self.request
        if index.metric.reads_row_numbers or not index.n_searched:
            return self._search_all(index)
        if request.same_group is not None:
            return self._search_by_group(request.same_group)
        if request.excluded is not None:
            n_allowed = len(request.excluded) - np.count_nonzero(request.excluded)
            way = self._choose(np.array([len(self.numbers)]), np.array([n_allowed]), self._all_lines)[0]
            if way == LISTED:
                rows = np.flatnonzero(request.excluded == 0)
                return self._search_all(index, (*index.stored_places(rows), np.array([0, len(rows)])))
            if way == NARROWED:
                self.index = index.narrowed(np.flatnonzero(request.excluded == 0), self.threads)
        if request.other_group is None or len(self.numbers) < FEWEST_PROBED_QUERIES:
            return self._search_all(self.index)
        return self._search_by_group(request.other_group)

    def _all_lines(self, _: int = 0) -> np.ndarray:
        return np.arange(self.numbers.start, self.numbers.stop)

    def _search_all(self, index: Any, listed: Any = None) -> None:
        request = self.request.planned(listed)
        index.search(self.queries, request, self.consume, self._part())

    def _part(self) -> range | None:
        return None if len(self.numbers) == self.queries.shape[0] else self.numbers

    def _search_by_group(self, codes: np.ndarray) -> None:
        """The queries of one group are allowed the same rows, so each group gets a way of its own."""
        index, request, groups = self.index, self.request, self.request.groups
        assert groups is not None
        is_within = codes is request.same_group
        codes = codes[self.numbers.start : self.numbers.stop]
        asked, counts = codes, np.ones(1, np.intp)
        if len(codes) > 1:
            counts = np.bincount(codes)
            asked, counts = np.flatnonzero(counts), counts[counts > 0]
        sizes = groups.sizes[asked] * (index.n_searched / len(groups.codes))
        by_group: list[np.ndarray] = []

        def lines_of(which: int) -> np.ndarray:
            if not by_group:
                by_group.extend(
                    (order_of(codes, groups.count) + self.numbers.start, counts.cumsum() - counts)
                )
            return by_group[0][int(by_group[1][which]) :][: int(counts[which])]

        ways = self._choose(counts, sizes if is_within else index.n_searched - sizes, lines_of, is_within)
        if not ways.any():
            return self._search_all(index)
        if len(ways) == 1 and ways[0] == LISTED:
            rows = groups.members(asked)
            return self._search_all(index, (*index.stored_places(rows), np.array([0, len(rows)])))

        def search_narrowed(which: int) -> None:
            rows = (
                groups.members(asked[[which]]) if is_within else np.flatnonzero(groups.codes != asked[which])
            )
            excluded = index.states if request.excluded is None else request.excluded
            rows = rows if excluded is None else rows[excluded[rows] == 0]
            self._search_lines(index.narrowed(rows, threads), lines_of(which), threads)

        narrowed = np.flatnonzero(ways == NARROWED).tolist()
        # Indexes of nearly all the rows are built one at a time, to bound the memory.
        is_shared = is_within and len(narrowed) >= 2 * self.threads and index.metric.block is None
        threads = 1 if is_shared else self.threads
        which_asked = np.zeros(asked[-1] + 1, np.intp)
        which_asked[asked] = np.arange(len(asked))
        way_of_line = ways[which_asked[codes]]
        lines_of(0)
        self._hold_queries()
        try:
            with StandardFloats(), progress_bar(request.verbose, len(codes)) as self.progress:
                run(search_narrowed, narrowed, self.threads if is_shared else 1)
                if len(lines := np.flatnonzero(way_of_line == MASKED)):
                    self._search_lines(index, lines + self.numbers.start, self.threads)
                if len(lines := np.flatnonzero(way_of_line == LISTED)):
                    lengths = groups.sizes[asked] * (ways == LISTED)
                    spans = np.column_stack((lengths.cumsum() - lengths, lengths.cumsum()))
                    places = index.stored_places(groups.members(asked[ways == LISTED]))
                    listed = *places, spans[which_asked[codes[lines]]]
                    self._search_lines(index, lines + self.numbers.start, self.threads, listed)
            return None
        except RefusedValueError:
            pass
        refuse_values(self.queries, self.first, index.metric)

    def _choose(
        self, n_queries: np.ndarray, n_allowed: np.ndarray, lines_of: Callable, may_list: bool = True
    ) -> np.ndarray:
        """The way for each set of queries, given how many rows it is allowed."""
        index = self.index
        n_rows, n_values = index.n_searched, index.values_per_row
        searching = sum(segment.nanoseconds_per_query for segment in index.segments)
        is_tree = index.algorithm == "kd_tree"
        share = (n_allowed + 1) / (n_rows + 1)
        turned_away = np.minimum((self.request.k or TYPICAL_LIST_LENGTH) * (1 / share - 1), n_rows)
        streaming = 0 if is_tree else STREAMING_A_VALUE * n_rows * n_values / len(self.numbers)
        masked = n_queries * (searching + streaming + TURNING_A_ROW_AWAY * turned_away)
        measuring = MEASURING_A_ROW + CALLING_A_FUNCTION * index.metric.has_callback
        measuring += n_values * (MEASURING_AN_ENTRY if index.is_sparse else MEASURING_A_VALUE)
        listed = n_queries * (n_allowed * measuring + LISTING / len(self.numbers))
        if not (may_list and index.measures_any_row):
            listed = listed + np.inf
        copying = (
            n_values * COPYING_A_VALUE * (8 if index.is_sparse else 1) + GROWING_A_TREE_BY_A_ROW * is_tree
        )
        narrowed = NARROWING + n_allowed * copying + n_queries * searching * (1 if is_tree else share)
        if is_tree and len(self.numbers) >= FEWEST_PROBED_QUERIES:
            other, worst = np.minimum(listed, narrowed), masked + n_queries * (n_rows - n_allowed) * measuring
            in_doubt = (masked < other) & (2 * other < worst) & (n_queries >= FEWEST_PROBED_QUERIES)
            for which in np.flatnonzero(in_doubt):
                masked[which] = n_queries[which] * self._probe(lines_of(which))
        return np.array((masked, listed, narrowed)).argmin(axis=0)

    def _probe(self, lines: np.ndarray) -> float:
        """Roughly the nanoseconds of one masked query."""
        lines = lines[:: len(lines) // PROBES][:PROBES]
        if isinstance(self.queries, HeldRows):
            queries = self.queries.chosen(lines)[:]
        else:
            rows = [self.queries[line : line + 1] for line in lines.tolist()]
            queries = np.concatenate([row.toarray() if isinstance(row, SparseRows) else row for row in rows])
        try:
            return (
                self.index.search_chunk(queries, self.request.for_queries(lines), lambda lists: None) / PROBES
            )
        except ValueError:  # The search itself will name the query by its true number.
            return 0

    def _hold_queries(self) -> None:
        """Only an array can give rows from anywhere."""
        if not isinstance(self.queries, HeldRows):
            self.first = self.numbers.start
            self.queries = self.queries[self.first : self.numbers.stop]

    def _search_lines(self, index: Any, lines: np.ndarray, threads: int, listed: Any = None) -> None:
        def hand_over(found: NeighbourLists) -> None:
            numbers = lines[: len(found)] if found.numbers is None else lines[found.numbers]
            if (out := self.request.out) is None:
                source = found.source and _Renumbered(found.source, lines)
                self.consume(NeighbourLists(found.distances, found.rows, found.offsets, numbers, source))  # type: ignore[misc]
            else:
                out[1][numbers] = found.rows
                if out[0] is not None:
                    out[0][numbers] = found.distances
            if self.progress is not None:
                self.progress(len(numbers))

        held = self.queries
        queries = held.chosen(lines) if isinstance(held, HeldRows) else held[lines - self.first]
        index.search(queries, self.request.for_queries(lines, threads).planned(listed), hand_over)


class _Renumbered:
    """The source of lists that were found for some of a call's queries."""

    def __init__(self, source: Any, lines: np.ndarray) -> None:
        self.source, self.lines = source, lines

    def further_ties(self, numbers: np.ndarray, *arguments: Any) -> NeighbourLists:
        return self.source.further_ties(self.lines.searchsorted(numbers), *arguments)
