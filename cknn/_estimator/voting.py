"""What the classifier and the regressor share: a search and a vote for each chunk of queries."""

from __future__ import annotations

from typing import Any

from cknn._estimator.queries import KNeighborsMixin
from cknn._vote.rules import check_vote
from cknn._vote.vote import Output, Vote


class VotingBase(KNeighborsMixin):
    weights: Any
    include_ties: bool
    tie_break = "first"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_vote(self.weights, self.tie_break, self.include_ties)

    def _predict(self, X: Any, output: Output) -> Any:
        model = self._model or self._refuse_unfitted()
        table = model.read_queries(X, self)
        k = self.n_neighbors
        if type(k) is not int or not 0 < k < model.n_eligible:  # Asking would cost one row 3% more.
            k = model.checked_k(k, table, for_vote=True)
        n_queries = model.index.n_rows if table is None else len(table)
        vote = Vote(
            model.columns.voters, output, n_queries, k, self.weights, self.tie_break, self.include_ties
        )
        model.count_votes(table, vote, self.n_jobs, self.verbose)
        return vote.result()
