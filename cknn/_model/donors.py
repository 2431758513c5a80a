"""The imputer's columns, and the means of a missing cell's nearest donors: rows that have its column."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._model.model import Model
from cknn._search.collect import nearest_matrices
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._threads import spans
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters

CANDIDATES_AT_ONCE = 1 << 18
# A search for all of a row's gaps at once goes this many times as deep as each column needs on average.
SPARE_DEPTH = 3
DEEPEST_SHARED = 256


class Donors:
    """The training rows, with NaN for a missing cell."""

    def __init__(self, rows: np.ndarray) -> None:
        self.values = np.ascontiguousarray(rows)
        self.counts = len(rows) - np.isnan(rows).sum(axis=0)
        self.is_filled = self.counts > 0  # for each column, whether there is anything to fill it from
        self.has_gaps = self.counts < len(rows)


class Imputation:
    """One call's filling of gaps. Most cells find their donors among one list of the row's neighbours."""

    def __init__(self, model: Model, donors: Donors, k: int, weights: Any, n_jobs: int | None) -> None:
        self.index, self.donors, self.k, self.n_jobs = model.index, donors, k, n_jobs
        self.weights = _ignoring_strangers(weights) if callable(weights) else weights

    def fill(self, queries: np.ndarray) -> None:
        """In place, once all is known, as distances are between the rows as they were given."""
        lines, columns = np.nonzero(np.isnan(queries) & self.donors.is_filled)
        means = np.full(len(lines), np.nan)
        if len(lines):
            self._from_shared_lists(queries, lines, columns, means)
        left = np.flatnonzero(np.isnan(means))
        left = left[np.argsort(columns[left], kind="stable")]
        for cells in np.split(left, np.flatnonzero(np.diff(columns[left])) + 1) if len(left) else ():
            means[cells] = self._from_own_donors(queries, lines[cells], columns[cells[0]])
        queries[lines, columns] = means

    def _from_shared_lists(
        self, queries: np.ndarray, lines: np.ndarray, columns: np.ndarray, means: np.ndarray
    ) -> None:
        n_rows = self.index.n_rows
        expected_depth = self.k * n_rows / np.median(self.donors.counts[columns])
        depth = int(min(SPARE_DEPTH * expected_depth + 1, max(DEEPEST_SHARED, 2 * self.k), n_rows))
        if depth < self.k:
            return
        receivers, first_cells, receiver_of = np.unique(lines, return_index=True, return_inverse=True)
        first_cells = np.append(first_cells, len(lines))
        for batch in spans(len(receivers), CANDIDATES_AT_ONCE // depth):
            request = Request(depth, None, self.n_jobs)
            distances, rows = nearest_matrices(self.index, queries[receivers[batch]], request)
            batch_cells = np.arange(first_cells[batch.start], first_cells[batch.stop])
            for span in spans(len(batch_cells), CANDIDATES_AT_ONCE // depth):
                cells = batch_cells[span]
                own = receiver_of[cells] - batch.start
                values = self.donors.values.take(rows[own] * queries.shape[1] + columns[cells, np.newaxis])
                is_donor = ~np.isnan(values)
                ranks = is_donor.cumsum(axis=1, dtype=np.int32)
                has_enough = (ranks[:, -1] >= self.k) & (distances[own, is_donor.argmax(axis=1)] < np.inf)
                chosen = is_donor & (ranks <= self.k) & has_enough[:, np.newaxis]
                means[cells[has_enough]] = self._means(
                    distances[own][chosen].reshape(-1, self.k), values[chosen].reshape(-1, self.k)
                )

    def _from_own_donors(self, queries: np.ndarray, lines: np.ndarray, column: int) -> np.ndarray:
        values = self.donors.values[:, column]
        is_missing = np.isnan(values)
        k = min(self.k, int(self.donors.counts[column]))
        # A row that shares no column with any donor gets the column's mean.
        means = np.full(len(lines), values[~is_missing].mean(dtype=np.float64))
        for batch in spans(len(lines), CANDIDATES_AT_ONCE // k):
            request = Request(k, is_missing.view(np.uint8), self.n_jobs)
            distances, rows = nearest_matrices(self.index, queries[lines[batch]], request)
            has_donor = distances[:, 0] < np.inf
            means[batch][has_donor] = self._means(distances[has_donor], values[rows[has_donor]])
        return means

    def _means(self, distances: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A donor that shares no column with the row is infinitely far, and has no vote."""
        if not len(values):
            return np.empty(0)
        voters = Voters(targets=values.astype(np.float64).ravel())
        vote = Vote(voters, Output.MEANS, len(values), values.shape[1], self.weights, "first", False)
        places = np.where(distances < np.inf, np.arange(values.size).reshape(values.shape), -1)
        vote.count(NeighbourLists(distances, places))
        return vote.result()


def _ignoring_strangers(weigh: Any) -> Any:
    """As in scikit-learn, the function sees NaN for a donor that shares no column, and need not handle it."""

    def weights(distances: np.ndarray) -> np.ndarray:
        is_stranger = distances == np.inf
        returned = weigh(np.where(is_stranger, np.nan, distances))
        return np.where(is_stranger, 0, 1 if returned is None else returned)

    return weights
