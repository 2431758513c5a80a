"""A classifier's columns: each row's class and weight, and the weights of the classes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np

from cknn._inputs.labels import encode_labels, merge_classes, quoted
from cknn._inputs.options import check_option
from cknn._inputs.vectors import as_weights
from cknn._model.append_only import AppendOnly
from cknn._model.columns import Columns, check_length, check_y_given
from cknn._model.weights import Weights, check_some_weight
from cknn._vote.voters import Voters
from cknn.exceptions import DataConversionWarning, compatible, warn


class Labels(Columns):
    """A class keeps the code that it got on arrival, so a new class renumbers no old row."""

    def __init__(
        self,
        class_weight: Any,
        codes: AppendOnly,
        totals: np.ndarray | None,
        weights: Weights,
        voters: Voters,
    ) -> None:
        self.class_weight = class_weight
        self._codes = codes
        self._totals = totals
        self.is_balanced = totals is not None
        self.weights = weights
        self.voters = voters

    @classmethod
    def empty(cls, settings: dict[str, Any]) -> Self:
        class_weight = settings["class_weight"]
        check_class_weight(class_weight)
        codes = AppendOnly(np.empty(0, np.int32))
        totals = np.empty(0) if class_weight == "balanced" else None
        class_weights = None if class_weight is None else np.empty(0)
        voters = Voters(classes=np.empty(0), codes=codes.values, class_weights=class_weights)
        return cls(class_weight, codes, totals, Weights(), voters)

    def appended(self, n_rows: int, y: Any, sample_weight: Any, classes: Any = None) -> Self:  # type: ignore[override]
        present, codes = read_labels(y.toarray() if hasattr(y, "tocsr") and y.shape[1:] < (2,) else y, n_rows)
        if classes is not None:
            present, places, _ = merge_classes(
                present, encode_labels(classes, "classes")[0], ("y", "classes")
            )
            codes = places[codes]
        return self._with_rows(present, codes, as_weights(sample_weight, n_rows))

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.voters.classes[self.outputs(rows)[0][1]]

    def outputs(self, rows: Any = slice(None)) -> list[tuple[np.ndarray, np.ndarray]]:
        codes, class_of_code = self.voters.codes[rows], self.voters.class_of_code
        return [(self.voters.classes, codes if class_of_code is None else class_of_code[codes])]

    def class_weights(self) -> list[np.ndarray]:
        return [] if self.voters.class_weights is None else [self.voters.class_weights]

    def totals(self) -> list:
        return [self._totals]

    def with_totals(self, totals: list[np.ndarray]) -> Self:
        voters = self.voters_with([balanced_weights(totals[0])])
        return type(self)(self.class_weight, self._codes, totals[0], self.weights, voters)

    def voters_with(self, class_weights: list[np.ndarray]) -> Voters:
        own = self.voters
        return Voters(own.classes, own.codes, own.class_of_code, class_weights[0], None, own.sample_weights)

    def check_complete(self) -> None:
        check_weighted_classes(self.class_weight, self.voters.classes)
        check_some_weight(self.weights.n_eligible)

    def state(self) -> dict[str, Any]:
        [(classes, positions)] = self.outputs()
        return {"sample_weight": self.weights.values, "classes": classes, "codes": positions}

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Self:
        codes = np.asarray(state["codes"])
        classes = checked_classes(state["classes"], codes, n_rows)
        weights = as_weights(state["sample_weight"], n_rows)
        return cls.empty(settings)._with_rows(classes, codes, weights, state.get("removed"))

    def _with_rows(
        self, classes: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None, removed: Any = None
    ) -> Self:
        """Add rows, of which row i is of class `classes[codes[i]]`."""
        old = self.voters
        merged, old_places, new_places = merge_classes(old.classes, classes, ("the fitted y", "this y"))
        merged.flags.writeable = False
        if len(classes) < len(merged):
            codes = new_places.take(codes)
        class_of_code = old.class_of_code
        class_weights = old.class_weights
        if len(merged) > len(old.classes):
            if len(old.classes):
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
            add_to_totals(totals, codes, sample_weights, removed)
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
        return type(self)(self.class_weight, all_codes, totals, weights, voters)


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes and codes of a classifier's `y`."""
    check_y_given(y)
    classes, codes = encode_labels(y)
    check_length("y", len(codes), n_rows)
    if len(getattr(y, "shape", ())) == 2:
        message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
        warn(compatible(DataConversionWarning, message))
    return classes, codes


def checked_classes(stored: Any, codes: np.ndarray, n_rows: int) -> np.ndarray:
    """One output's classes from a saved model, if they and its codes are valid."""
    classes, places = encode_labels(stored, "classes")
    if not np.array_equal(places, np.arange(len(places))):
        raise ValueError("classes must be sorted and distinct.")
    if (
        codes.shape != (n_rows,)
        or codes.dtype.kind not in "iu"
        or not 0 <= codes.min() <= codes.max() < len(classes)
    ):
        raise ValueError(f"codes must be {n_rows} positions among {len(classes)} classes.")
    return classes


def check_class_weight(class_weight: Any) -> None:
    if class_weight is None:
        return
    if not isinstance(class_weight, Mapping):
        check_option("class_weight", class_weight, ("balanced",), " or a mapping from class to weight")
        return
    for label, weight in class_weight.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                "class_weight must hold finite, non-negative numbers, "
                f"but gives class {quoted(label)} {quoted(weight)}."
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
                f"and its key {quoted(unknown)} is not a class of y."
            )


def add_to_totals(
    totals: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None, removed: Any = None
) -> None:
    """Add each row's weight to its class's, one by one, so that any split into batches rounds alike."""
    if removed is not None:
        sample_weights = np.where(removed, 0.0, 1.0 if sample_weights is None else sample_weights)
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
