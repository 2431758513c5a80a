"""The training columns beside the index: labels or targets, and weights. All are immutable."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.vectors import as_reals, check_finite
from cknn.exceptions import DataConversionWarning, compatible, warn
from cknn.neighbors.growing import Growing, extend
from cknn.neighbors.voters import Voters


class Weights:
    """The rows' sample weights, and which rows are never neighbours as they weigh nothing."""

    __slots__ = ("_excluded", "_weights", "excluded", "n_eligible", "n_rows", "values")

    def __init__(
        self,
        n_rows: int = 0,
        n_eligible: int = 0,
        weights: Growing | None = None,
        excluded: Growing | None = None,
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


class Labels:
    """A classifier's columns.

    A class keeps the code that it got on arrival, so a new class does not make the old rows be renumbered.
    """

    __slots__ = ("_codes", "_totals", "class_weight", "voters", "weights")

    def __init__(
        self, class_weight: Any, codes: Growing, totals: np.ndarray | None, weights: Weights, voters: Voters
    ) -> None:
        self.class_weight = class_weight
        self._codes = codes
        self._totals = totals
        self.weights = weights
        self.voters = voters

    @staticmethod
    def empty(class_weight: Any) -> Labels:
        codes = Growing(np.empty(0, np.int32))
        totals = np.empty(0) if class_weight == "balanced" else None
        class_weights = None if class_weight is None else np.empty(0)
        voters = Voters(classes=np.empty(0), codes=codes.values, class_weights=class_weights)
        return Labels(class_weight, codes, totals, Weights(), voters)

    def appended(self, classes: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None) -> Labels:
        """Add rows, of which row i is of class `classes[codes[i]]`."""
        old = self.voters
        merged, old_places, new_places = merge_classes(old.classes, classes, ("the fitted y", "this y"))
        merged.flags.writeable = False
        if len(classes) < len(merged):
            codes = new_places.take(codes)
        class_of_code = old.class_of_code
        class_weights = old.class_weights
        if len(merged) > len(old.classes):
            class_of_code = _with_new_classes(class_of_code, old_places, len(merged))
            if isinstance(self.class_weight, Mapping):
                class_weights = np.ones(len(merged))
                class_weights[new_places] = mapped_weights(self.class_weight, classes)
                class_weights[old_places] = old.class_weights

        totals = None
        weightless = None
        if self._totals is not None:
            totals = np.zeros(len(merged))
            totals[old_places] = self._totals
            add_to_totals(totals, codes, sample_weights)
            class_weights = balanced_weights(totals)
        elif class_weights is not None and not class_weights.all():
            weightless = (class_weights == 0)[codes]

        weights = self.weights.appended(len(codes), sample_weights, weightless)
        all_codes = self._codes.appended(
            codes if class_of_code is None else _inverse(class_of_code).take(codes)
        )
        voters = Voters(
            classes=merged,
            codes=all_codes.values,
            class_of_code=class_of_code,
            class_weights=class_weights,
            sample_weights=weights.values,
        )
        return Labels(self.class_weight, all_codes, totals, weights, voters)

    def sorted_codes(self) -> np.ndarray:
        """Each row's position in the sorted classes."""
        codes, class_of_code = self.voters.codes, self.voters.class_of_code
        return codes if class_of_code is None else class_of_code[codes]


class Targets:
    """A regressor's columns."""

    __slots__ = ("_targets", "voters", "weights")

    def __init__(self, targets: Growing, weights: Weights) -> None:
        self._targets = targets
        self.weights = weights
        self.voters = Voters(targets=targets.values, sample_weights=weights.values)

    @staticmethod
    def empty(row_shape: tuple[int, ...]) -> Targets:
        return Targets(Growing(np.empty((0, *row_shape))), Weights())

    def appended(self, targets: np.ndarray, sample_weights: np.ndarray | None) -> Targets:
        row_shape = self._targets.values.shape[1:]
        if targets.shape[1:] != row_shape:
            raise ValueError(
                f"y has shape {targets.shape}, but the fitted targets need {(len(targets), *row_shape)}."
            )
        return Targets(self._targets.appended(targets), self.weights.appended(len(targets), sample_weights))


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes and codes of a classifier's `y`."""
    check_y_given(y)
    classes, codes = encode_labels(y)
    check_length("y", len(codes), n_rows)
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
        warn(compatible(DataConversionWarning, message))
    return classes, codes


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


def check_y_given(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} and {name} has {length}."
        )


def mapped_weights(class_weight: Mapping, classes: np.ndarray) -> np.ndarray:
    """Each class's weight, which is 1 where the mapping has none."""
    return np.array([class_weight.get(label, 1) for label in classes], np.float64)


def check_weighted_classes(class_weight: Any, classes: np.ndarray) -> None:
    """Refuse what looks like a misspelt class: a key without a class beside a class without a key."""
    if isinstance(class_weight, Mapping):
        unweighted = classes[[label not in class_weight for label in classes]]
        if len(unweighted) and len(classes) - len(unweighted) < len(class_weight):
            known = set(classes)
            unknown = next(key for key in class_weight if key not in known)
            raise ValueError(
                f"The classes, {unweighted[:10].tolist()}, are not in class_weight, "
                f"and its key {unknown!r} is not a class of y."
            )


def add_to_totals(totals: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None) -> None:
    """Add each row's weight to its class's, one by one, so that any split into batches rounds alike."""
    with np.errstate(over="ignore"):  # `balanced_weights` refuses an infinite total.
        np.add.at(totals, codes, 1.0 if sample_weights is None else sample_weights)


def balanced_weights(totals: np.ndarray) -> np.ndarray:
    """The class weights that give each class the same total. A class that weighs nothing is left out."""
    present = totals > 0
    weights = np.ones(len(totals))
    with np.errstate(over="ignore", invalid="ignore"):
        weights[present] = totals[present].sum() / (np.count_nonzero(present) * totals[present])
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("class_weight='balanced' overflows: the sample weights are too large or too uneven.")
    return weights


def _with_new_classes(
    class_of_code: np.ndarray | None, old_places: np.ndarray, n_classes: int
) -> np.ndarray | None:
    """Give the next codes to the classes that have none. None means that codes and classes agree."""
    is_new = np.ones(n_classes, bool)
    is_new[old_places] = False
    old = old_places if class_of_code is None else old_places[class_of_code]
    table = np.concatenate((old, np.flatnonzero(is_new)), dtype=np.int32)
    return None if (table[1:] > table[:-1]).all() else table


def _inverse(permutation: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse
