"""A search and a vote for each chunk of queries: among the k nearest rows, or those within a radius."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._estimator.base import NeighborsBase, model_of
from cknn._estimator.parameters import as_radius
from cknn._estimator.queries import KNeighborsMixin, RadiusNeighborsMixin
from cknn._model.model import Model
from cknn._vote.rules import check_vote
from cknn._vote.vote import Output
from cknn.distances._resolve import check_weights_suit


class Voting(NeighborsBase):
    weights: Any
    tie_break = "first"
    include_ties = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_vote(self.weights, self.tie_break, self.include_ties)
        check_weights_suit(self.metric, self.weights)

    def _predict(self, X: Any, output: Output) -> Any:
        raise NotImplementedError


class VotingBase(Voting, KNeighborsMixin):
    def _predict(self, X: Any, output: Output) -> Any:
        model = self._model or self._refuse_unfitted()
        if model.is_signed:
            check_weights_suit(model.settings["metric"], self.weights)
        table = model.read_queries(X, self)
        k = self.n_neighbors
        if type(k) is not int or not 0 < k < model.n_eligible:  # Asking would cost one row 3% more.
            k = model.checked_k(k, table, for_vote=True)
        n_queries = model.index.n_rows if table is None else len(table)
        columns = model.columns
        vote = columns.vote_type(
            columns.voters, output, n_queries, k, self.weights, self.tie_break, self.include_ties
        )
        model.count_votes(table, vote, self.n_jobs, self.verbose)
        return vote.result()


class RadiusVotingBase(Voting, RadiusNeighborsMixin):
    def _predict(self, X: Any, output: Output) -> Any:
        model = model_of(self)
        if model.is_signed:
            check_weights_suit(model.settings["metric"], self.weights)
        table = model.read_queries(X, self)
        columns, n_queries = model.columns, model.count_queries(table)
        vote = columns.vote_type(columns.voters, output, n_queries, None, self.weights, self.tie_break, False)
        model.count_votes_within(
            table, vote, as_radius(self.radius, None, model.is_signed), self.n_jobs, self.verbose
        )
        if vote.voteless.any():
            return self._fill_outliers(model, output, vote.result(), np.flatnonzero(vote.voteless))
        return vote.result()

    def _fill_outliers(self, model: Model, output: Output, result: Any, outliers: np.ndarray) -> Any:
        """The result, with that of each query that has no neighbour."""
        raise NotImplementedError
