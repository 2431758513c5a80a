"""What an estimator keeps beside its index, one entry for each row."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._model.weights import Weights
from cknn._vote.vote import Vote


class Columns:
    """No columns, as in a plain search. `Labels` and `Targets` have the same methods."""

    weights: Weights
    voters: Any = None
    vote_type: Any = Vote  # what counts the votes of `voters`
    is_balanced = False

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    @classmethod
    def empty(cls, settings: dict[str, Any]) -> Self:
        return cls(Weights())

    def appended(self, n_rows: int, *_: Any) -> Self:
        """With more rows. The other arguments are those of `partial_fit` after X, as the user gave them."""
        return type(self)(self.weights.appended(n_rows, None))

    def check_complete(self) -> None:
        """Refuse what is wrong only if no later batch is to come."""

    def of_rows(self, rows: np.ndarray) -> Any:
        """Their `y`."""
        return None

    def outputs(self, rows: Any = slice(None)) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each of a classifier's outputs, its classes and these rows' positions among them."""
        return []

    def class_weights(self) -> list[np.ndarray]:
        """For each output, if classes are weighted."""
        return []

    def state(self) -> dict[str, Any]:
        """The fields of a saved model."""
        return {}

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Self:
        """Checks the fields as `fit` checks its input."""
        return cls.empty(settings).appended(n_rows)


def check_y_given(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and {name} has {length}."
        )
