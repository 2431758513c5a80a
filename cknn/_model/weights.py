"""The rows' sample weights, and which rows are never neighbours as they weigh nothing."""

from __future__ import annotations

import numpy as np

from cknn._model.append_only import AppendOnly, extend


class Weights:
    __slots__ = ("_excluded", "_weights", "excluded", "n_eligible", "n_rows", "values")

    def __init__(
        self,
        n_rows: int = 0,
        n_eligible: int = 0,
        weights: AppendOnly | None = None,
        excluded: AppendOnly | None = None,
    ) -> None:
        self.n_rows = n_rows
        self.n_eligible = n_eligible
        self._weights = weights
        self._excluded = excluded
        self.values = None if weights is None else weights.values
        self.excluded = None if excluded is None else excluded.values

    def appended(
        self, n_rows: int, weights: np.ndarray | None, weightless: np.ndarray | None = None
    ) -> Weights:
        """`weightless` marks the new rows whose class weighs nothing."""
        if weights is not None and not weights.all():
            weightless = weights == 0 if weightless is None else weightless | (weights == 0)
        n_weightless = 0 if weightless is None else int(np.count_nonzero(weightless))
        excluded = weightless.view(np.uint8) if weightless is not None and n_weightless else None
        lengths = (self.n_rows, n_rows)
        return Weights(
            self.n_rows + n_rows,
            self.n_eligible + n_rows - n_weightless,
            extend(self._weights, weights, lengths, 1),
            extend(self._excluded, excluded, lengths, 0),
        )


def check_some_weight(n_eligible: int) -> None:
    if n_eligible == 0:
        raise ValueError("Every row has weight zero, by sample_weight or class_weight, so none can vote.")
