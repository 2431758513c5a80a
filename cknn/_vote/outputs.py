"""The vote on several outputs, all from the same lists of neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._search.query.lists import NeighbourLists
from cknn._vote.rules import weights_of
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters


class OutputVoters:
    """Row i is of class `classes[output][codes[i, output]]`. Predictions are of the type `dtype`."""

    def __init__(
        self,
        classes: list[np.ndarray],
        codes: np.ndarray,
        class_weights: list[np.ndarray] | None,
        sample_weights: np.ndarray | None,
    ) -> None:
        self.classes = classes
        self.codes = codes
        self.dtype = common_type(classes)
        self.each = [
            Voters(own, codes[:, output], None, class_weights and class_weights[output], None, sample_weights)  # type: ignore[arg-type]
            for output, own in enumerate(classes)
        ]
        self.together = None
        if class_weights is None and max(map(len, classes)) <= 2:
            pairs = np.concatenate([own[[0, -1]].astype(self.dtype) for own in classes])
            self.together = Voters(pairs, codes, sample_weights=sample_weights, are_indicators=True)


class OutputVotes:
    """As `Vote` at one k, for LABELS, which are a matrix, or PROBABILITIES, which are a list of them."""

    def __init__(
        self, voters: OutputVoters, output: Output, n_queries: int, k: int | None, *rules: Any
    ) -> None:
        _, tie_break, _ = rules
        self._voters, self._output, self._k = voters, output, k
        self._together = voters.together if tie_break == "first" else None
        groups = voters.each if self._together is None else [self._together]
        self._votes = [Vote(group, output, n_queries, k, *rules) for group in groups]
        first = self._votes[0]
        self.depth, self.weigh, self.include_ties = first.depth, first.weigh, first.include_ties
        self.voteless, self.needs_order = first.voteless, first.needs_order

    def count(self, lists: NeighbourLists) -> None:
        kernel = None if self.weigh is None else weights_of(self.weigh, lists, self._k or 0)
        for vote in self._votes:
            vote.count(lists, kernel)

    def result(self) -> Any:
        results = [vote.result() for vote in self._votes]
        if self._output == Output.PROBABILITIES:
            if self._together is None:
                return results
            return [results[0][:, output, : len(own)] for output, own in enumerate(self._voters.classes)]
        if self._together is None:
            return np.stack(results, axis=1, dtype=self._voters.dtype, casting="unsafe")
        return results[0]


def common_type(arrays: list[np.ndarray]) -> np.dtype:
    """A type in which all keep their values: NumPy would turn numbers into text, or round large ones."""
    types = {array.dtype for array in arrays}
    kinds = {dtype.kind for dtype in types}
    if len(kinds) == 1:
        return np.result_type(*types)
    if kinds <= set("biuf"):
        joined = np.result_type(*types)
        if all(array.astype(joined).tolist() == array.tolist() for array in arrays):
            return joined
    return np.dtype(object)
