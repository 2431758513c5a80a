"""The training rows' groups: their labels, of any type that can be a key, and a code for each."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping, Set
from numbers import Number
from typing import Any

import numpy as np

from cknn._inputs._distinct import number_items
from cknn._inputs.labels import number_labels, quoted
from cknn._model.append_only import AppendOnly
from cknn._model.columns import check_length
from cknn._search.query.groups import GroupCodes


class Groups(GroupCodes):
    """A group keeps the code that it got on arrival."""

    def __init__(self, code_of: dict[Any, int], codes: AppendOnly) -> None:
        super().__init__(codes.values, len(code_of))
        self._code_of, self._codes = code_of, codes

    @classmethod
    def empty(cls) -> Groups:
        return cls({}, AppendOnly(np.empty(0, np.int32)))

    def appended(self, groups: Any, n_rows: int) -> Groups:
        labels, numbers = read_groups(groups, "groups")
        check_length("groups", len(numbers), n_rows)
        code_of = self._code_of
        if new := [label for label in labels if label not in code_of]:
            self._check_kind(new, "groups")
            code_of = code_of.copy()
            for label in new:
                code_of.setdefault(label, len(code_of))
        codes = np.array([code_of[label] for label in labels], np.int32)
        return Groups(code_of, self._codes.appended(codes[numbers]))

    def of_queries(self, given: Any, name: str, n_queries: int) -> np.ndarray:
        """The code of each query's group, from a label for each or one for all."""
        if self._is_one_label(given):
            labels, numbers = [_as_key(given, name, 0)], np.zeros(n_queries, np.intp)
        else:
            labels, numbers = read_groups(given, name)
            check_length(name, len(numbers), n_queries)
        self._check_kind([label for label in labels if label not in self._code_of], name)
        return np.array([self._code_of.get(label, self.count) for label in labels], np.int32)[numbers]

    def state(self, removed: np.ndarray | None) -> dict[str, Any]:
        """Without the labels that only removed rows have."""
        labels, codes = list(self._code_of), self.codes
        if removed is not None:
            kept, live_codes = np.unique(codes[~removed], return_inverse=True)
            labels, codes = [labels[code] for code in kept.tolist()], np.zeros_like(codes)
            codes[~removed] = live_codes
        is_plain = set(map(type, labels)) == {int} and np.array(labels).dtype.kind == "i"
        return {"labels": np.array(labels) if is_plain else labels, "codes": codes}

    @classmethod
    def from_state(cls, state: dict[str, Any], n_rows: int) -> Groups:
        labels, codes = state["labels"], np.asarray(state["codes"])
        labels = labels.tolist() if isinstance(labels, np.ndarray) else labels
        code_of = {_as_key(label, "groups", 0): code for code, label in enumerate(labels)}
        if (
            codes.shape != (n_rows,)
            or codes.dtype.kind != "i"
            or not 0 <= codes.min() <= codes.max() < len(code_of)
        ):
            raise ValueError(f"The groups' codes must be {n_rows} positions among {len(code_of)} labels.")
        if len(code_of) < len(labels):
            raise ValueError("The groups' labels must be distinct.")
        return cls(code_of, AppendOnly(codes.astype(np.int32)))

    def _is_one_label(self, given: Any) -> bool:
        if isinstance(given, tuple):
            return isinstance(next(iter(self._code_of)), tuple) and not all(
                isinstance(x, tuple) for x in given
            )
        return (
            isinstance(given, str | bytes)
            or getattr(given, "ndim", None) == 0
            or (not np.iterable(given) and not hasattr(given, "__len__"))
        )

    def _check_kind(self, unknown: list, name: str) -> None:
        """A 3 among "3"s would silently be a group of its own."""
        if unknown and self._code_of:
            for kind, example in {_kind_of(label): label for label in unknown}.items():
                if not any(_kind_of(label) == kind for label in self._code_of):
                    raise ValueError(
                        f"{name} holds {quoted(example)}, but the fitted groups are of another type, "
                        f"such as {quoted(next(iter(self._code_of)))}."
                    )


def read_groups(groups: Any, name: str) -> tuple[list, np.ndarray]:
    """Labels, and each row's position among them."""
    if isinstance(groups, str | bytes | Set | Mapping | Iterator) or not hasattr(groups, "__len__"):
        raise ValueError(f"{name} must have a label for each row, but is a {type(groups).__name__}.")
    try:
        classes, numbers, class_of_number = number_labels(groups, name)
        values = classes[class_of_number]
    except ValueError, TypeError:  # Groups may be what classes may not: fractions, tuples, any object.
        values, numbers = _distinct_of_any_type(groups, name)
    if values.dtype.kind in "biuSU":
        return values.tolist(), numbers
    return [_as_key(value, name, numbers, place) for place, value in enumerate(values)], numbers


def _distinct_of_any_type(groups: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(groups, list | tuple):
        values = np.fromiter(groups, object, len(groups))
    elif np.ma.is_masked(groups):
        values = np.array(groups.tolist(), object)
    else:
        values = np.asarray(groups)
    if values.ndim != 1:
        raise ValueError(f"{name} must have one label a row, but has shape {values.shape}.")
    if values.dtype.kind not in "OTV":
        numbers, first_rows = number_items(values)
        return values[first_rows], numbers
    seen: dict[Any, int] = {}
    try:
        numbers = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.int32)
    except TypeError as error:
        raise ValueError(f"{name} must have one label a row, each of which can be a dict's key.") from error
    return np.fromiter(seen, object, len(seen)), numbers


def _as_key(label: Any, name: str, numbers: Any, place: int = 0) -> Any:
    """One form for a label, whichever library held it. Times become NumPy's, in UTC."""
    if isinstance(label, np.ndarray):
        label = label[()]
    if label is None or type(label).__name__ == "NAType" or label != label:
        row = int(np.argmax(numbers == place))
        raise ValueError(f"Input {name} contains NaN or another missing label, first at row {row}.")
    if hasattr(label, "to_numpy"):  # pandas' Timestamp and Timedelta
        label = label.to_numpy()
    elif isinstance(label, datetime.datetime) and label.tzinfo is not None:
        label = np.datetime64(label.astimezone(datetime.UTC).replace(tzinfo=None))
    elif isinstance(label, datetime.date):
        label = np.datetime64(label)
    elif isinstance(label, datetime.timedelta):
        label = np.timedelta64(label)
    if isinstance(label, np.datetime64 | np.timedelta64):
        # Equal times must hash alike, which in older NumPy needs one unit.
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        return coarse if coarse == label else label
    if isinstance(label, tuple):
        return tuple(_as_key(part, name, numbers, place) for part in label)
    return label.item() if isinstance(label, np.generic) else label


def _kind_of(label: Any) -> type:
    if isinstance(label, np.timedelta64):
        return np.timedelta64
    return Number if isinstance(label, Number) else str if isinstance(label, str) else type(label)
