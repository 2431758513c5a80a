"""The votes of one candidate at several k, counted from lists that other candidates read too."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from cknn._model.filters import lines_by_key, query_numbers
from cknn._model.labels import add_to_totals, balanced_weights
from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters
from cknn.selection._grid import Candidate


class Wanted(NamedTuple):
    """Predictions that are asked for. They come as an array with these ascending ks on its second axis."""

    candidate: Candidate
    output: Output
    ks: np.ndarray

    def vote(self, voters: Any, n_queries: int, kind: Any = Vote, **changes: Any) -> Any:
        _, output, ks = self._replace(**changes)
        rules = self.candidate.rules
        return kind(voters, output, n_queries, ks, rules.weights, rules.tie_break, rules.include_ties)


class OutputsTally:
    """For several labels a row. The probabilities are those of each output's label 1."""

    def __init__(self, wanted: Wanted, columns: Any, n_queries: int) -> None:
        self._output, self._classes = wanted.output, columns.voters.classes
        self._votes = [
            wanted.vote(columns.voters, n_queries, columns.vote_type, ks=k) for k in wanted.ks.tolist()
        ]

    def count(self, lists: NeighbourLists) -> None:
        for vote in self._votes:
            vote.count(lists)

    def result(self) -> np.ndarray:
        results = [vote.result() for vote in self._votes]
        if self._output == Output.PROBABILITIES:
            has_one = [own[-1] == 1 for own in self._classes]
            results = [np.column_stack([shares[:, -1] for shares in each]) * has_one for each in results]
        return np.stack(results, axis=1)


class Rebalancing:
    """The weights for class_weight="balanced", which change with the rows that are left out.

    Rows have the same number in `cases` if they leave out the same weight of each class.
    """

    def __init__(self, codes: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None) -> None:
        self._codes, self._weights, self._has_groups = codes, weights, groups is not None
        self._totals = np.zeros(codes.max() + 1)
        add_to_totals(self._totals, codes, weights)
        if groups is not None:
            self.cases = groups
        elif weights is None:
            self.cases = codes
        else:
            self.cases = np.unique(codes + 1j * weights, return_inverse=True)[1]
        self._rows = self.cases.argsort(kind="stable")
        self._starts = np.concatenate(([0], np.bincount(self.cases).cumsum()))

    def class_weights(self, case: int) -> np.ndarray:
        start = self._starts[case]
        rows = self._rows[start : self._starts[case + 1] if self._has_groups else start + 1]
        left_out = np.zeros(len(self._totals))
        add_to_totals(left_out, self._codes[rows], None if self._weights is None else self._weights[rows])
        return balanced_weights(self._totals - left_out)


class RebalancedTally:
    """For the training rows in `span`, each with the class weights of a fit that leaves it out."""

    def __init__(self, wanted: Wanted, voters: Voters, rebalancing: Rebalancing, span: slice) -> None:
        self._wanted, self._voters, self._rebalancing = wanted, voters, rebalancing
        self._cases = rebalancing.cases[span]
        self.result: Callable[[], np.ndarray] = wanted.vote(voters, len(self._cases)).result

    def count(self, lists: NeighbourLists) -> None:
        numbers, old = query_numbers(lists), self._voters
        cases = self._cases[numbers]
        for lines in lines_by_key(cases.astype(np.int64)):
            voters = Voters(
                classes=old.classes,
                codes=old.codes,
                class_weights=self._rebalancing.class_weights(cases[lines[0]]),
                sample_weights=old.sample_weights,
            )
            vote = self._wanted.vote(voters, len(lines))
            vote.count(_some_lines(lists, lines))
            self.result()[numbers[lines]] = vote.result()


def counted_from(lists: NeighbourLists, first: int) -> NeighbourLists:
    """The same lists, with query `first` as number 0."""
    if not first:
        return lists
    source = SimpleNamespace(further_ties=lambda own, *rest: lists.source.further_ties(own + first, *rest))
    return NeighbourLists(lists.distances, lists.rows, numbers=lists.numbers - first, source=source)


def _some_lines(lists: NeighbourLists, lines: np.ndarray) -> NeighbourLists:
    source = SimpleNamespace(further_ties=lambda which, *rest: lists.further_ties(lines[which], *rest))
    return NeighbourLists(lists.distances[lines], lists.rows[lines], source=source)
