"""A regressor's columns: each row's targets, and its weight."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._inputs.vectors import as_reals, as_weights, check_finite
from cknn._model.append_only import AppendOnly
from cknn._model.columns import Columns, check_length, check_y_given
from cknn._model.weights import Weights, check_some_weight
from cknn._vote.voters import Voters


class Targets(Columns):
    def __init__(self, weights: Weights, targets: AppendOnly | None = None) -> None:
        self.weights = weights
        self._targets = targets
        if targets is not None:
            self.voters = Voters(targets=targets.values, sample_weights=weights.values)

    def appended(self, n_rows: int, y: Any, sample_weight: Any) -> Self:  # type: ignore[override]
        targets = read_targets(y, n_rows)
        earlier = self._targets or AppendOnly(np.empty((0, *targets.shape[1:])))
        if targets.shape[1:] != earlier.values.shape[1:]:
            needed = (n_rows, *earlier.values.shape[1:])
            raise ValueError(f"y has shape {targets.shape}, but the fitted targets need {needed}.")
        return type(self)(
            self.weights.appended(n_rows, as_weights(sample_weight, n_rows)), earlier.appended(targets)
        )

    def check_complete(self) -> None:
        check_some_weight(self.weights.n_eligible)

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.voters.targets[rows]

    def state(self) -> dict[str, Any]:
        return {"sample_weight": self.weights.values, "targets": self.voters.targets}

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Self:
        return cls.empty(settings).appended(n_rows, state["targets"], state["sample_weight"])


def read_targets(y: Any, n_rows: int) -> np.ndarray:
    """A regressor's `y` as finite real numbers. It may alias the input."""
    check_y_given(y)
    targets = as_reals(y, "y")
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(
            f"y should be a 1d array, or a 2d one with a column a target, got shape {targets.shape}."
        )
    check_length("y", len(targets), n_rows)
    check_finite(targets, "y")
    return targets
