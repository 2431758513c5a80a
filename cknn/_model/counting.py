"""Count a filtered search's votes as a model fitted on each query's allowed rows would."""

from __future__ import annotations

from _thread import allocate_lock
from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._model.columns import Columns
from cknn._model.filters import Filters, check_found, filter_keys, lines_by_key, query_numbers, some_lists
from cknn._model.labels import add_to_totals, balanced_weights
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request


class Rebalancing:
    """The weights of class_weight="balanced" among the rows that a query is allowed."""

    def __init__(self, columns: Columns, states: np.ndarray | None, request: Request) -> None:
        self._request, self._sample_weights = request, columns.weights.values
        self._outputs = columns.outputs()
        marks = [each for each in (states, request.excluded) if each is not None]
        self._is_allowed = np.ones(columns.weights.n_rows, bool)
        for each in marks:
            self._is_allowed &= each == 0
        self._all_totals: list[np.ndarray] | None = None

    def class_weights(self, query: int) -> list[np.ndarray]:
        """For each output."""
        groups, same, other = self._request.groups, self._request.same_group, self._request.other_group
        if groups is not None and same is not None:
            rows = groups.members(same[[query]])
            return list(map(balanced_weights, self._totals(rows)))
        if groups is not None and other is not None and self._sample_weights is not None:
            # Taking a group's weights from the whole would round, and may cancel.
            return list(map(balanced_weights, self._totals(np.flatnonzero(groups.codes != other[query]))))
        totals = self._all_totals = self._all_totals or self._totals(np.arange(len(self._is_allowed)))
        if groups is not None and other is not None:
            totals = list(map(np.subtract, totals, self._totals(groups.members(other[[query]])), strict=True))
        return list(map(balanced_weights, totals))

    def _totals(self, rows: np.ndarray) -> list[np.ndarray]:
        rows = rows[self._is_allowed[rows]]
        weights = None if self._sample_weights is None else self._sample_weights[rows]
        totals = [np.zeros(len(classes)) for classes, _ in self._outputs]
        for own, (_, codes) in zip(totals, self._outputs, strict=True):
            add_to_totals(own, codes[rows], weights)
        return totals


class FilteredCount:
    """`voters` are for the vote, whose lists go to what `begin` returns."""

    def __init__(self, columns: Any, states: np.ndarray | None, filters: Filters) -> None:
        self._columns, self._states, self.filters = columns, states, filters
        self.voters = columns.voters
        self._class_weights: list[np.ndarray] = []
        if columns.is_balanced:
            # These are rewritten before each count.
            self._class_weights = [np.ones(len(classes)) for classes, _ in columns.outputs()]
            self.voters = columns.voters_with(self._class_weights)
        self._lock = allocate_lock()

    def begin(self, vote: Any, request: Request) -> Callable[[NeighbourLists], None]:
        self._vote, self._request = vote, request
        if self._class_weights:
            self._rebalancing = Rebalancing(self._columns, self._states, request)
            self._known: dict[int, list[np.ndarray]] = {}
        return self._count

    def _count(self, lists: NeighbourLists) -> None:
        if lists.offsets is None:
            check_found(lists.rows, 1, lists.numbers)
        if not self._class_weights:
            return self._count_unpadded(lists)
        numbers = query_numbers(lists)
        keys = filter_keys(self._request, numbers)
        with self._lock:
            for lines in lines_by_key(keys):
                if (key := int(keys[lines[0]])) not in self._known:
                    self._known[key] = self._rebalancing.class_weights(numbers[lines[0]])
                for own, weights in zip(self._class_weights, self._known[key], strict=True):
                    own[:] = weights
                self._count_unpadded(some_lists(lists, lines))
        return None

    def _count_unpadded(self, lists: NeighbourLists) -> None:
        """A `weights` function must see only real neighbours."""
        if self._vote.weigh is None or lists.offsets is not None or lists.rows[:, -1].min() >= 0:
            self._vote.count(lists)
            return
        lengths = np.count_nonzero(lists.rows >= 0, axis=1)
        for lines in lines_by_key(lengths):
            self._vote.count(some_lists(lists, lines, lengths[lines[0]]))
