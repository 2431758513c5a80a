"""A search and a vote for each chunk of queries: among the k nearest rows, or those within a radius."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._estimator.base import NeighborsBase, model_of
from cknn._estimator.parameters import as_radius
from cknn._estimator.queries import KNeighborsMixin, RadiusNeighborsMixin
from cknn._float_mode import StandardFloats
from cknn._model.counting import FilteredCount
from cknn._model.explanation import Found, explanation, nearest_voters, voters_within
from cknn._model.filters import Filters, filters_of
from cknn._model.model import Model
from cknn._search.query.request import Request
from cknn._vote.rules import check_vote
from cknn._vote.vote import Output
from cknn.distances._resolve import check_weights_suit


class Voting(NeighborsBase):
    weights: Any
    tie_break = "first"
    include_ties = False

    def explain(
        self, X: Any, *, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> dict[str, np.ndarray]:
        """The training rows that vote on each query, nearest first, and their shares of the vote.

        Returns
        -------
        dict of arrays, with an entry for each voter
            "query", "row", "distance", "label" or "target", and "share". `pd.DataFrame` reads it. The shares
            of a class add up to its probability. Several outputs give "label_0", "label_1" and so on, and if
            their classes are weighted, "share_0" and so on.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2, weights="distance").fit([[0], [4], [9]], ["a", "b", "b"])
        >>> columns = model.explain([[1]])
        >>> columns["row"], columns["share"]
        (array([0, 1]), array([0.75, 0.25]))
        """
        model, filters = model_of(self), filters_of(among, same_group, other_group)
        check_vote(self.weights, self.tie_break, self.include_ties)
        check_weights_suit(model.settings["metric"], self.weights)
        with StandardFloats():
            found, request = self._voters(model, model.read_queries(X, self), filters)
            return explanation(model, found, request, self.weights, filters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_vote(self.weights, self.tie_break, self.include_ties)
        check_weights_suit(self.metric, self.weights)

    def _predict(
        self, X: Any, output: Output, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> Any:
        raise NotImplementedError

    def _voters(self, model: Model, table: Any, filters: Filters | None) -> tuple[Found, Request]:
        raise NotImplementedError


class VotingBase(Voting, KNeighborsMixin):
    def _predict(
        self, X: Any, output: Output, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> Any:
        model = self._model or self._refuse_unfitted()
        if model.is_signed:
            check_weights_suit(model.settings["metric"], self.weights)
        table = model.read_queries(X, self)
        k = self.n_neighbors
        if type(k) is not int or not 0 < k < model.n_eligible:  # Asking would cost one row 3% more.
            k = model.checked_k(k, table, for_vote=True)
        n_queries = model.index.n_live if table is None else len(table)
        columns, weights, include_ties = model.columns, self.weights, self.include_ties
        if among is None and same_group is None and other_group is None:
            count, voters = None, columns.voters
        else:
            count = FilteredCount(columns, model.excluded, Filters(among, same_group, other_group))
            voters = count.voters
        vote = columns.vote_type(voters, output, n_queries, k, weights, self.tie_break, include_ties)
        if count is None and type(weights) is str:  # Written out, as a call costs one row 3% more.
            model.index.search(
                table, Request(vote.depth, None, self.n_jobs, self.verbose, include_ties), vote.count
            )
        else:
            model.count_votes(table, vote, self.n_jobs, self.verbose, count)
        return vote.result()

    def _voters(self, model: Model, table: Any, filters: Filters | None) -> tuple[Found, Request]:
        def ties(radii: np.ndarray) -> Request:
            return model.request(None, table, filters, self.n_jobs, radius=radii)

        k = model.checked_k(self.n_neighbors, table, for_vote=True)
        request = model.request(k, table, filters, self.n_jobs, self.verbose)
        found = nearest_voters(model, table, request, self.weights, ties if self.include_ties else None)
        return found, request


class RadiusVotingBase(Voting, RadiusNeighborsMixin):
    def _predict(
        self, X: Any, output: Output, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> Any:
        model = model_of(self)
        if model.is_signed:
            check_weights_suit(model.settings["metric"], self.weights)
        table = model.read_queries(X, self)
        columns, n_queries = model.columns, model.count_queries(table)
        filters = filters_of(among, same_group, other_group)
        count = None if filters is None else FilteredCount(columns, model.excluded, filters)
        vote = columns.vote_type(
            (count or columns).voters, output, n_queries, None, self.weights, self.tie_break, False
        )
        model.count_votes_within(
            table, vote, as_radius(self.radius, None, model.is_signed), self.n_jobs, self.verbose, count
        )
        if vote.voteless.any():
            return self._fill_outliers(model, output, vote.result(), np.flatnonzero(vote.voteless))
        return vote.result()

    def _voters(self, model: Model, table: Any, filters: Filters | None) -> tuple[Found, Request]:
        request = self._within(model, table, None, filters)
        return voters_within(model, table, request, self.weights), request

    def _fill_outliers(self, model: Model, output: Output, result: Any, outliers: np.ndarray) -> Any:
        """The result, with that of each query that has no neighbour."""
        raise NotImplementedError


def given_filters(*filters: Any) -> dict[str, Any]:
    """As keywords, and only those given, since a subclass's `predict` may take none."""
    return {name: given for name, given in zip(Filters._fields, filters, strict=True) if given is not None}
