"""Per-class counts, and the one definition of each score that follows from them."""

import math
from collections.abc import Container
from numbers import Real
from typing import Any

import numpy as np

from cknn._inputs.labels import listed, quoted
from cknn._inputs.options import check_option
from cknn.exceptions import warn
from cknn.metrics._checks import locate_labels, locate_pos_label, warn_undefined
from cknn.metrics._labels.formulas import divide, mean, total

AVERAGES = (None, "binary", "micro", "macro", "weighted", "samples")
ALL_SCORES = ("precision", "recall", "f-score")
NOT_MULTILABEL = "Samplewise metrics are not available outside of multilabel classification."
_LARGEST_BETA_SQUARED = 1e200  # past this the F-score is the recall, and its products could overflow
_LACKING = {
    "precision": "predicted",
    "recall": "true",
    "f-score": "true nor predicted",
    "jaccard": "true or predicted",
}


class ClassCounts:
    """For each class: `tp`, its rows predicted rightly; `support`, all its rows; those `predicted` as it.

    To average multi-label targets over "samples", rows and labels trade places, and the rows have `weights`.
    """

    __slots__ = ("classes", "margins", "predicted", "support", "tp", "weights")

    def __init__(self, classes: np.ndarray, margins: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.classes, self.margins, self.weights = classes, margins, weights
        self.tp, self.support, self.predicted = margins[0], margins[1], margins[2]

    def size(self) -> float:
        return total(self.support)

    def matches(self) -> tuple[float, float]:
        """The weight of the rows predicted rightly, and that of all rows."""
        return total(self.tp), total(self.support)

    def error_rate(self) -> float:
        return total(self.support - self.tp) / total(self.support)

    def select(self, labels: Any) -> ClassCounts:
        """The counts of these labels, in this order, with zeros for one that no row has; or of all."""
        if labels is None:
            return self
        labels, positions = locate_labels(labels, self.classes)
        margins = self.margins.take(positions, 1)
        if -1 in positions.tolist():
            margins[:, positions < 0] = 0
        return ClassCounts(labels, margins)

    def pooled(self) -> ClassCounts:
        """All classes as one, for micro averages."""
        return ClassCounts(self.classes[:0], np.add.reduce(self.margins, 1, keepdims=True))

    def for_average(self, average: str | None, labels: Any, pos_label: Any) -> ClassCounts:
        """The counts that an `average` is taken over."""
        if average == "samples":
            raise ValueError(NOT_MULTILABEL)
        check_option("average", average, AVERAGES)
        if average == "binary":
            return self._positive_class(pos_label)
        warn_if_ignored(pos_label, average)
        chosen = self if labels is None else self.select(labels)
        return chosen.pooled() if average == "micro" else chosen

    def score(
        self, name: str, zero_division: Any, beta: float = 1.0, warn_for: Container[str] = _LACKING
    ) -> np.ndarray:
        """For each class, the score named "precision", "recall", "f-score" or "jaccard"."""
        if name == "f-score" and not 0 < beta * beta < _LARGEST_BETA_SQUARED:
            name = "precision" if beta < 1 else "recall"
        fallback = 0.0 if zero_division == "warn" else _fallback(zero_division)
        if name == "f-score":
            square = float(beta) ** 2
            hits, tries = (1 + square) * self.tp, square * self.support + self.predicted
        elif name == "jaccard":
            hits, tries = self.tp, self.support - self.tp + self.predicted
        else:
            hits, tries = self.tp, self.predicted if name == "precision" else self.support
        values, undefined = divide(hits, tries, fallback)
        if undefined and zero_division == "warn" and name in warn_for:
            where = "due to" if len(values) == 1 else "in labels with"
            where, lacking = (where, "samples") if self.weights is None else ("in samples with", "labels")
            which = f": {listed(self.classes[tries == 0])}" if len(self.classes) else ""
            warn_undefined(
                f"{name.capitalize()} is ill-defined and being set to 0.0 {where} no {_LACKING[name]} "
                f"{lacking}{which}. Use `zero_division` parameter to control this behavior."
            )
        return values

    def averaged(self, values: np.ndarray, average: str | None) -> Any:
        if average is None:
            return values
        return mean(values, self.support if average == "weighted" else self.weights)

    def _positive_class(self, pos_label: Any) -> ClassCounts:
        if len(self.classes) > 2:
            raise ValueError(
                "Target is multiclass but average='binary'. Please choose another average setting, "
                f"one of [None, 'micro', 'macro', 'weighted']. The labels are {listed(self.classes)}."
            )
        position = locate_pos_label(pos_label, self.classes)
        if position < 0:
            return ClassCounts(np.array([pos_label]), np.zeros((3, 1)))
        return ClassCounts(self.classes[position : position + 1], self.margins[:, position : position + 1])


def warn_if_ignored(pos_label: Any, average: str | None) -> None:
    if pos_label not in (None, 1):
        warn(
            f"Note that pos_label (set to {quoted(pos_label)}) is ignored when average != 'binary' "
            f"(got {average!r}). You may use labels=[pos_label] to specify a single positive class."
        )


def _fallback(zero_division: Any) -> float:
    if isinstance(zero_division, (int, Real)) and (zero_division in (0, 1) or math.isnan(zero_division)):
        return float(zero_division)
    raise ValueError(f"zero_division must be 'warn', 0, 1 or nan, got {zero_division!r}.")
