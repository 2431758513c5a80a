"""What fitting learns of a mixed table's columns, and so how any later table becomes numbers."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cknn._inputs.cells import MOST_CELLS_AT_ONCE, LazyTable
from cknn._inputs.mixed import (
    DATES,
    DURATIONS,
    MEASURED_KINDS,
    NUMBERS,
    Cells,
    MixedTable,
    plain_cell,
)
from cknn._inputs.names import FeatureNames, as_labelled
from cknn._inputs.rounding import check_rounding

UNSEEN = -1  # the code of a query's category that no training row has


class Column(NamedTuple):
    kinds: frozenset[str]
    codes: dict[Any, int] | None  # of each category; None if the column is measured
    lowest: float = np.inf
    highest: float = -np.inf


class Schema:
    """Immutable. Categories are numbered as they come, and only ever compared for equality."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns

    @classmethod
    def learn(cls, table: MixedTable, params: Any) -> tuple[Schema, np.ndarray]:
        """The schema of a first batch under the metric's parameters, and that batch as numbers."""
        declared = declared_categories(params, table.names, table.shape[1])
        columns, numbers = [], np.empty(table.shape, order="F")
        for place, cells in enumerate(table.columns()):
            is_measured = cells.kinds <= MEASURED_KINDS and not cells.is_categorical
            if len(cells.kinds) > 1 and place not in declared and not cells.is_categorical:
                raise ValueError(
                    f"Column {table.label(place)} of {table.name} mixes {_joined(cells.kinds)}. Mark missing "
                    "cells as NaN or None, or list the column in metric_params['categorical']."
                )
            column = Column(cells.kinds, None if is_measured and place not in declared else {})
            column, numbers[:, place] = _extended(column, cells)
            if column.codes is None:
                known = numbers[np.isfinite(numbers[:, place]), place]
                column = column._replace(
                    lowest=float(known.min(initial=np.inf)), highest=float(known.max(initial=-np.inf))
                )
            columns.append(column)
        return cls(columns)._checked(table, numbers)

    def extended(self, table: MixedTable) -> tuple[Schema, np.ndarray]:
        """With a later batch's new categories, and that batch as numbers. The ranges stay."""
        columns, numbers = [], np.empty(table.shape, order="F")
        for place, (column, cells) in enumerate(zip(self.columns, table.columns(), strict=True)):
            _check_kinds(column, cells.kinds, table.label(place), table.name)
            column, numbers[:, place] = _extended(column, cells)
            columns.append(column)
        return Schema(columns)._checked(table, numbers)

    def _checked(self, table: MixedTable, numbers: np.ndarray) -> tuple[Schema, np.ndarray]:
        is_number = [column.codes is None and NUMBERS in column.kinds for column in self.columns]
        only_numbers = LazyTable(
            table.shape, np.float64, lambda *ends: np.where(is_number, numbers[slice(*ends)], 0)
        )
        check_rounding(table.given, only_numbers, table.names)
        return self, numbers

    def encode(self, table: MixedTable) -> np.ndarray | LazyTable:
        """Queries as numbers."""

        def read(start: int, stop: int) -> np.ndarray:
            numbers = np.full((stop - start, len(self.columns)), np.nan)
            for place, cells in enumerate(
                table.columns(None if stop - start == n_rows else slice(start, stop))
            ):
                column = self.columns[place]
                if column.kinds:  # Otherwise no training row has it, so no distance reads it.
                    _check_kinds(column, cells.kinds, table.label(place), table.name)
                    numbers[:, place] = (
                        cells.numbers() if column.codes is None else _coded(column.codes, cells)
                    )
            return numbers

        n_rows = table.shape[0]
        if n_rows * table.shape[1] <= 4 * MOST_CELLS_AT_ONCE:
            return read(0, n_rows)
        return LazyTable(table.shape, np.float64, read)

    def decode(self, numbers: np.ndarray) -> np.ndarray:
        """Training rows as an array of objects: times to the microsecond, and None in each gap."""
        cells = np.full(numbers.shape, None, object)
        for place, column in enumerate(self.columns):
            is_known = numbers[:, place] == numbers[:, place]
            values = numbers[is_known, place].astype(np.float64)
            if column.codes is not None:
                values = np.fromiter(column.codes, object)[values.astype(np.intp)]
            if len(column.kinds) == 1 and column.kinds <= MEASURED_KINDS - {NUMBERS}:
                values = _as_times(values.astype(np.float64), *column.kinds)
            cells[is_known, place] = values
        return cells

    @classmethod
    def united(cls, schemas: Sequence[Schema], names: FeatureNames) -> Schema:
        """The schema of a table, from those of its partitions."""
        columns = []
        for place, parts in enumerate(zip(*(schema.columns for schema in schemas), strict=True)):
            kinds = frozenset().union(*(part.kinds for part in parts))
            known = [part for part in parts if part.kinds] or parts
            label = repr(names[place] if names else place)
            for part in known:
                if part.codes is None or known[0].codes is None:
                    _check_same_reading(known[0], part, label)
            categories = dict.fromkeys(category for part in known for category in part.codes or ())
            codes = None if known[0].codes is None else _numbered(categories)
            lowest, highest = min(part.lowest for part in known), max(part.highest for part in known)
            columns.append(Column(kinds, codes, lowest, highest))
        return cls(columns)

    def ranges(self, given: Any, names: FeatureNames) -> np.ndarray:
        """Each measured column's range, unless `given` has one, and NaN for each column of categories."""
        ranges = np.array([max(column.highest - column.lowest, 0) or 1.0 for column in self.columns])
        is_measured = np.array([column.codes is None for column in self.columns])
        for place, value in _by_place(given, names, len(ranges), "ranges").items():
            kind, size = plain_cell(value)
            if kind and is_measured[place]:
                if kind not in (NUMBERS, DURATIONS) or not 0 < size < np.inf:
                    raise ValueError(
                        "metric_params['ranges'] must be finite and above 0, but is "
                        f"{value!r} for column {names[place] if names else place!r}."
                    )
                ranges[place] = size
        if np.isinf(ranges).any():
            place = int(np.isinf(ranges).argmax())
            raise ValueError(
                f"The range of column {names[place] if names else place!r} is too large for float64."
            )
        return np.where(is_measured, ranges, np.nan)

    def state(self) -> list:
        """As plain values."""
        return [
            [sorted(kinds), None if codes is None else list(codes), np.array([lowest, highest])]
            for kinds, codes, lowest, highest in self.columns
        ]

    @classmethod
    def from_state(cls, state: list, n_features: int) -> Schema:
        if len(state) != n_features:
            raise ValueError(f"schema must describe {n_features} columns.")
        return cls(
            [
                Column(frozenset(kinds), None if values is None else _numbered(values), *map(float, limits))
                for kinds, values, limits in state
            ]
        )


def declared_categories(params: Any, names: FeatureNames, n_features: int) -> set[int]:
    """The columns that `categorical` lists by name or number, or marks with a boolean for each."""
    given = params.get("categorical") if isinstance(params, Mapping) else None
    if given is None:
        return set()
    labelled = as_labelled(given)
    entries = [given] if np.isscalar(given) else list(given if labelled is None else labelled.values())
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return {place for place, mark in _by_place(given, names, n_features, "categorical").items() if mark}
    return {_place_of(label, names, n_features, "categorical") for label in entries}


def _by_place(given: Any, names: FeatureNames, n_features: int, key: str) -> dict[int, Any]:
    """A parameter with an entry for each column, or a mapping for some of them."""
    if given is None:
        return {}
    if (labelled := as_labelled(given)) is not None:
        return {_place_of(label, names, n_features, key): value for label, value in labelled.items()}
    if np.shape(given) != (n_features,):
        raise ValueError(
            f"metric_params[{key!r}] needs one entry for each of {n_features} features, "
            f"but has shape {np.shape(given)}."
        )
    return dict(enumerate(given))


def _place_of(label: Any, names: FeatureNames, n_features: int, key: str) -> int:
    if names and label in names:
        return names.index(label)
    if isinstance(label, Integral) and -n_features <= int(label) < n_features:
        return int(label) % n_features
    raise ValueError(f"metric_params[{key!r}] has {label!r}, which is not the name or number of a column.")


def _numbered(categories: Iterable) -> dict[Any, int]:
    return {category: code for code, category in enumerate(categories)}


def _joined(kinds: frozenset[str]) -> str:
    return " and ".join(sorted(kinds))


def _check_kinds(column: Column, kinds: frozenset[str], label: str, name: str) -> None:
    if kinds <= column.kinds:
        return
    if column.kinds:
        raise ValueError(
            f"Column {label} of {name} holds {_joined(kinds - column.kinds)}, "
            f"but held {_joined(column.kinds)} when the model was fitted."
        )
    if column.codes is None and not (len(kinds) == 1 and kinds <= MEASURED_KINDS):
        raise ValueError(
            f"Column {label} of {name} holds {_joined(kinds)}, but was empty in the first batch, and so was "
            "taken for numbers. List it in metric_params['categorical']."
        )


def _check_same_reading(first: Column, other: Column, label: str) -> None:
    if first.kinds != other.kinds or (first.codes is None) != (other.codes is None):
        one, another = (
            _joined(each.kinds) if each.codes is None else "categories" for each in (first, other)
        )
        raise ValueError(f"Column {label} of X holds {one} in one partition, and {another} in another.")


def _extended(column: Column, cells: Cells) -> tuple[Column, np.ndarray]:
    column = column._replace(kinds=column.kinds | cells.kinds)
    if column.codes is None:
        return column, cells.numbers()
    values, places = cells.listed()
    if new := [value for value in values if value is not None and value not in column.codes]:
        column = column._replace(codes=_numbered(dict.fromkeys([*column.codes, *new])))
    return column, _coded(column.codes or {}, cells._replace(values=values, places=places))


def _coded(codes: dict[Any, int], cells: Cells) -> np.ndarray:
    values, places = cells.listed()
    return np.array([np.nan if value is None else codes.get(value, UNSEEN) for value in values], float)[
        places
    ]


def _as_times(seconds: np.ndarray, kind: str) -> np.ndarray:
    whole = np.floor(seconds)
    ticks = whole.astype(np.int64) * 10**6 + np.rint((seconds - whole) * 1e6).astype(np.int64)
    times = ticks.astype("m8[us]" if kind == DURATIONS else "M8[us]").tolist()
    if kind not in (DURATIONS, DATES):
        times = [time.replace(tzinfo=datetime.UTC) for time in times]
    return np.fromiter(times, object)
