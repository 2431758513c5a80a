"""`among`, `same_group` and `other_group` as users give them, and the lists that they may leave short."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np

from cknn._search.query.groups import order_of
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request


class Filters(NamedTuple):
    among: Any = None
    same_group: Any = None
    other_group: Any = None


def filters_of(among: Any, same_group: Any, other_group: Any) -> Filters | None:
    if among is None and same_group is None and other_group is None:
        return None
    return Filters(among, same_group, other_group)


def read_rows(given: Any, name: str, n_rows: int) -> np.ndarray:
    """A boolean mask as it is, or row numbers as intp."""
    if type(given) is int and 0 <= given < n_rows:
        return np.array([given], np.intp)
    rows = np.atleast_1d(np.asarray(list(given) if isinstance(given, Set) else given))
    if rows.dtype.kind == "O":
        rows = np.array(rows.tolist())
    if rows.ndim != 1 or (rows.dtype.kind not in "biu" and len(rows)) or np.ma.is_masked(given):
        raise ValueError(
            f"{name} must be a boolean mask or row numbers, with none missing, "
            f"but has dtype {rows.dtype} and shape {rows.shape}."
        )
    if rows.dtype.kind == "b":
        if len(rows) != n_rows:
            raise ValueError(
                f"As a mask, {name} needs an entry for each of {n_rows} row numbers, those of removed rows "
                f"included, but has {len(rows)}."
            )
        return rows
    if len(rows) and not 0 <= rows.min() <= rows.max() < n_rows:
        number = rows[((rows < 0) | (rows >= n_rows)).argmax()]
        raise ValueError(f"{name} holds {number}, but the row numbers run from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)


def excluded_by(among: Any, n_rows: int) -> np.ndarray:
    rows = read_rows(among, "among", n_rows)
    if rows.dtype.kind == "b":
        return (~rows).view(np.uint8)
    excluded = np.ones(n_rows, np.uint8)
    excluded[rows] = 0
    return excluded


def check_found(rows: np.ndarray, n_needed: int, numbers: np.ndarray | None = None) -> None:
    """Each line of a matrix of neighbours must have this many."""
    if (is_short := rows[:, n_needed - 1] < 0).any():
        line = int(is_short.argmax())
        n_found, query = np.count_nonzero(rows[line] >= 0), line if numbers is None else numbers[line]
        cause = (
            f"only {n_found} training rows, but n_neighbors = {n_needed}" if n_found else "no training row"
        )
        raise ValueError(f"among, same_group and other_group leave query {query} {cause}.")


def filter_keys(request: Request, numbers: np.ndarray) -> np.ndarray:
    """A number for each of these queries, which two share if they are allowed the same rows."""
    keys = np.zeros(len(numbers), np.int64)
    for codes in (request.same_group, request.other_group):
        if codes is not None:
            keys = keys << 31 | codes[numbers]
    return keys


def lines_by_key(keys: np.ndarray) -> Iterator[np.ndarray]:
    order = order_of(keys, int(keys.max(initial=0)))
    return iter(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))


def query_numbers(lists: NeighbourLists) -> np.ndarray:
    return np.arange(len(lists)) if lists.numbers is None else lists.numbers


def some_lists(lists: NeighbourLists, lines: np.ndarray, width: int | None = None) -> NeighbourLists:
    """These lines, and of matrices only the first `width` columns."""
    entries: Any = lines, slice(width)
    offsets = None
    if lists.offsets is not None:
        lengths = lists.offsets[lines + 1] - lists.offsets[lines]
        offsets = np.concatenate(([0], lengths.cumsum()))
        entries = np.arange(offsets[-1]) + np.repeat(lists.offsets[lines] - offsets[:-1], lengths)
    distances, rows = (np.ascontiguousarray(values[entries]) for values in (lists.distances, lists.rows))
    return NeighbourLists(distances, rows, offsets, query_numbers(lists)[lines], lists.source)
