"""A classifier's columns when each row has several labels: multi-label and multi-output targets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.vectors import as_weights
from cknn._machine import check_memory
from cknn._model.append_only import AppendOnly
from cknn._model.columns import Columns, check_length, check_y_given
from cknn._model.labels import (
    Labels,
    add_to_totals,
    balanced_weights,
    check_class_weight,
    check_weighted_classes,
    checked_classes,
    mapped_weights,
)
from cknn._model.weights import Weights, check_some_weight
from cknn._vote.outputs import OutputVoters, OutputVotes

Encoded = tuple[list[np.ndarray], np.ndarray]  # each output's classes, and a matrix of positions among them


class AnyLabels(Columns):
    """No rows yet. The first `y` decides between `Labels` and `OutputLabels`."""

    _settings: dict[str, Any]

    @classmethod
    def empty(cls, settings: dict[str, Any]) -> Self:
        columns = cls(Weights())
        columns._settings = settings
        return columns

    def appended(self, n_rows: int, y: Any, *given: Any) -> Any:  # type: ignore[override]
        kind = OutputLabels if count_outputs(y) > 1 else Labels
        return kind.empty(self._settings).appended(n_rows, y, *given)

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Any:
        kind = OutputLabels if np.ndim(state["codes"]) == 2 else Labels
        return kind.from_state(state, settings, n_rows)


class OutputLabels(Columns):
    """A row's codes lie together, mostly as bytes, so that a vote reads each neighbour's in one piece."""

    vote_type = OutputVotes

    def __init__(
        self,
        class_weight: Any,
        weights: Weights,
        classes: list[np.ndarray],
        codes: AppendOnly | None = None,
        totals: list[np.ndarray] | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.weights = weights
        self._classes = classes
        self._codes = codes
        self._totals = totals
        self.is_balanced = totals is not None
        if codes is not None:
            self.voters = OutputVoters(classes, codes.values, self._class_weights(), weights.values)

    @classmethod
    def empty(cls, settings: dict[str, Any]) -> Self:
        class_weight = settings["class_weight"]
        check_class_weight(class_weight)
        if isinstance(class_weight, Mapping) and not all(class_weight.values()):
            raise ValueError(
                "With several outputs, class_weight cannot be 0: all of them share the same neighbours. "
                "Give those rows a sample_weight of 0."
            )
        return cls(class_weight, Weights(), [])

    def appended(self, n_rows: int, y: Any, sample_weight: Any, classes: Any = None) -> Self:  # type: ignore[override]
        check_y_given(y)
        n_outputs = len(self._classes) or count_outputs(y)
        if count_outputs(y) != n_outputs:
            raise ValueError(f"y has {count_outputs(y)} outputs, but the fitted y had {n_outputs}.")
        present, codes = encode_outputs(y)
        check_length("y", len(codes), n_rows)
        if classes is not None:
            if len(classes) != n_outputs:
                raise ValueError(f"classes must have a list for each of y's {n_outputs} outputs.")
            listed = [encode_labels(own, "classes")[0] for own in classes]
            present, places, _ = _merged(present, listed, ("y", "classes"))
            codes = _renumbered(codes, places, present)
        return self._with_rows(present, codes, as_weights(sample_weight, n_rows))

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        labels = [classes[codes] for classes, codes in self.outputs(rows)]
        return np.stack(labels, axis=1, dtype=self.voters.dtype, casting="unsafe")

    def outputs(self, rows: Any = slice(None)) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(zip(self._classes, self.voters.codes[rows].T, strict=True))

    def class_weights(self) -> list[np.ndarray]:
        return self._class_weights() or []

    def totals(self) -> Any:
        return self._totals

    def with_totals(self, totals: list[np.ndarray]) -> Self:
        return type(self)(self.class_weight, self.weights, self._classes, self._codes, totals)

    def voters_with(self, class_weights: list[np.ndarray]) -> OutputVoters:
        return OutputVoters(self._classes, self.voters.codes, class_weights, self.weights.values)

    def check_complete(self) -> None:
        if isinstance(self.class_weight, Mapping):
            every_class = {label: None for own in self._classes for label in own}
            check_weighted_classes(self.class_weight, np.fromiter(every_class, object))
        check_some_weight(self.weights.n_eligible)

    def state(self) -> dict[str, Any]:
        return {"sample_weight": self.weights.values, "classes": self._classes, "codes": self.voters.codes}

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Self:
        codes = np.asarray(state["codes"])
        if codes.shape[1] != len(state["classes"]) or codes.shape[1] < 2:
            raise ValueError("classes must have a list for each of several columns of codes.")
        classes = [checked_classes(*each, n_rows) for each in zip(state["classes"], codes.T, strict=True)]
        weights = as_weights(state["sample_weight"], n_rows)
        return cls.empty(settings)._with_rows(classes, codes, weights, state.get("removed"))

    def _with_rows(
        self, classes: list[np.ndarray], codes: np.ndarray, weights: np.ndarray | None, removed: Any = None
    ) -> Self:
        if self._codes is None:
            old_places: list[np.ndarray] = []
            all_codes = AppendOnly(np.empty((0, len(classes)), _code_type(classes)))
        else:
            classes, old_places, places = _merged(self._classes, classes, ("the fitted y", "this y"))
            codes = _renumbered(codes, places, classes)
            earlier = _renumbered(self._codes.values, old_places, classes)
            all_codes = self._codes if earlier is self._codes.values else AppendOnly(earlier)
        for own in classes:
            own.flags.writeable = False
        totals = None
        if self.class_weight == "balanced":
            totals = [np.zeros(len(own)) for own in classes]
            for output, own in enumerate(totals):
                if self._totals is not None:
                    own[old_places[output]] = self._totals[output]
                add_to_totals(own, codes[:, output], weights, removed)
        all_weights = self.weights.appended(len(codes), weights)
        return type(self)(self.class_weight, all_weights, classes, all_codes.appended(codes), totals)

    def _class_weights(self) -> list[np.ndarray] | None:
        if self._totals is not None:
            return list(map(balanced_weights, self._totals))
        if self.class_weight is None:
            return None
        return [mapped_weights(self.class_weight, own) for own in self._classes]


def count_outputs(y: Any) -> int:
    """The columns of a table of labels. Anything else has one, or is for `encode_labels` to refuse."""
    if isinstance(y, list | tuple):
        is_table = len(y) and (isinstance(y[0], list | tuple) or getattr(y[0], "ndim", 0) == 1)
        return len(y[0]) if is_table else 1
    shape: Any = y.shape if hasattr(y, "shape") else np.asarray(y).shape if hasattr(y, "__array__") else ()
    return shape[1] if len(shape) == 2 else 1


def encode_outputs(y: Any) -> Encoded:
    if hasattr(y, "tocsr"):
        return _encode_sparse(y)
    if hasattr(y, "iloc") and len(set(y.dtypes)) == 1 and isinstance(y.dtypes.iloc[0], np.dtype):
        y = y.to_numpy()
    if hasattr(y, "iloc"):
        columns = [column for _, column in y.items()]
    elif hasattr(y, "columns"):
        columns = list(y.get_columns() if hasattr(y, "get_columns") else y.columns)
    elif isinstance(y, list | tuple):
        for row, labels in enumerate(y):
            if isinstance(labels, str) or not hasattr(labels, "__len__") or len(labels) != len(y[0]):
                raise ValueError(
                    f"y has {len(y[0])} labels at row 0, but not at row {row}. Turn sets of labels into "
                    "a column for each, as scikit-learn's MultiLabelBinarizer does."
                )
        columns = list(zip(*y, strict=True))
    else:
        y = y if isinstance(y, np.ma.MaskedArray) else np.asarray(y)
        if type(y) is np.ndarray and y.dtype.kind in "biuf" and len(y):
            ones = np.equal(y, 1, order="C")
            if np.count_nonzero(ones) + np.count_nonzero(y == 0) == y.size:
                return _encode_indicators(ones, y.dtype)
        columns = list(y.T)
    classes, codes = zip(*map(encode_labels, columns), strict=True)
    return list(classes), np.stack(codes, axis=1, dtype=_code_type(list(classes)), casting="unsafe")


def _encode_sparse(y: Any) -> Encoded:
    y = y.tocsr(copy=True)
    y.sum_duplicates()
    are_indicators = np.isin(y.data, (0, 1)).all()
    cell_bytes = 2 if are_indicators else y.dtype.itemsize + 8
    check_memory(y.shape[0] * y.shape[1] * cell_bytes, "The labels", "Leave out the rarest columns of y.")
    return (
        _encode_indicators(y.astype(bool).toarray(), y.dtype)
        if are_indicators
        else encode_outputs(y.toarray())
    )


def _encode_indicators(ones: np.ndarray, dtype: np.dtype) -> Encoded:
    """Takes `ones` over."""
    has_one, has_no_zero = ones.any(axis=0), ones.all(axis=0)
    ones[:, has_no_zero] = False
    both = np.array([0, 1], dtype.newbyteorder("="))
    classes = [both[start : 1 + stop] for start, stop in np.column_stack((has_no_zero, has_one)).tolist()]
    return classes, ones.view(np.uint8)


def _code_type(classes: list[np.ndarray]) -> type:
    return np.uint8 if max(map(len, classes)) <= 256 else np.int32


def _merged(a: list[np.ndarray], b: list[np.ndarray], names: tuple[str, str]) -> tuple[list, list, list]:
    """`merge_classes` for each output."""
    classes, from_a, from_b = zip(
        *(merge_classes(*pair, names) for pair in zip(a, b, strict=True)), strict=True
    )
    return list(classes), list(from_a), list(from_b)


def _renumbered(codes: np.ndarray, places: list[np.ndarray], classes: list[np.ndarray]) -> np.ndarray:
    """Codes among these classes, to whose `places` they point. Not copied if that changes nothing."""
    moved = [output for output, own in enumerate(places) if own[-1] != len(own) - 1]
    codes = codes.astype(_code_type(classes), copy=bool(moved))
    for output in moved:
        codes[:, output] = places[output][codes[:, output]]
    return codes
