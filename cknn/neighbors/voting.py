"""What the classifier and the regressor share: a search and a vote for each chunk of queries."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._inputs.tables import Table
from cknn._threads import thread_count
from cknn.neighbors.base import NeighborsBase
from cknn.neighbors.fitted import SMALL_K, Fitted
from cknn.neighbors.parameters import check_vote
from cknn.neighbors.progress import Progress, progress_bar
from cknn.neighbors.vote import Output, Vote

# For each neighbour, a `weights` function holds a copy of the distance, its result and some temporaries.
_BYTES_FOR_WEIGHING = 32


class VotingBase(NeighborsBase):
    weights: Any
    include_ties: bool
    tie_break = "first"

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Ask scikit-learn's metadata routing for arguments of `fit`, as with `sample_weight=True`."""
        return self._request("fit", aliases)

    def set_partial_fit_request(self, **aliases: bool | str | None) -> Self:
        """Ask scikit-learn's metadata routing for arguments of `partial_fit`."""
        return self._request("partial_fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """Ask scikit-learn's metadata routing for arguments of `score`."""
        return self._request("score", aliases)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_vote(self.weights, self.tie_break, self.include_ties)

    def _predict(self, fitted: Fitted, table: Table | None, output: Output) -> Any:
        k = fitted.checked_k(self.n_neighbors, table)
        n_queries = fitted.index.n_rows if table is None else len(table)
        vote = Vote(
            fitted.columns.voters, output, n_queries, k, self.weights, self.tie_break, self.include_ties
        )
        if n_queries <= fitted.small_batch and type(table) is np.ndarray and k <= SMALL_K:
            page = fitted.index.nearest(table, vote.depth, None, fitted.excluded)
            vote.count(page, None, _ties_of(fitted, table) if vote.include_ties else None)
        else:
            with progress_bar(self.verbose, n_queries) as progress:
                self._count_chunks(fitted, table, vote, progress)
        return vote.result()

    def _count_chunks(self, fitted: Fitted, table: Table | None, vote: Any, progress: Progress) -> None:
        """Search for each query, and pass its neighbours to `vote.count`."""
        fitted.index.each_chunk(
            table,
            vote.depth,
            lambda chunk: vote.count((chunk.distances, chunk.rows), chunk.positions, chunk.ties),
            excluded=fitted.excluded,
            bytes_per_query=_BYTES_FOR_WEIGHING * vote.depth if callable(self.weights) else 0,
            threads=thread_count(self.n_jobs),
            progress=progress,
        )

    def _training_state(self, fitted: Fitted) -> dict[str, Any]:
        return {**super()._training_state(fitted), "sample_weight": fitted.columns.weights.values}


def check_some_weight(n_eligible: int) -> None:
    if n_eligible == 0:
        raise ValueError("Every row has weight zero, by sample_weight or class_weight, so none can vote.")


def _ties_of(fitted: Fitted, queries: np.ndarray) -> Any:
    def ties(lines: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int) -> tuple:
        return fitted.index.nearest(queries[lines], k, None, fitted.excluded, radius, after_row)

    return ties
