"""Candidates on their way from the shards to the vote.

A page is a float64 array of shape (queries, k, fields), so that it travels and is merged in one piece. An
entry holds a distance, a row number in the whole, and for a vote the row's class code or targets and then any
weight. Each line is sorted by the first two fields. Padding is infinite in both, and so follows every row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cknn.distributed._worker.merge import merge_into

DISTANCE, ROW, FIRST_VALUE = range(3)

# Pieces, each with the ascending numbers of some of a block's queries, and a page with a line for each.
Found = list[tuple[np.ndarray, np.ndarray]]


def aligned(array: Any) -> Any:
    """Dask may deliver an array at any address within a message, where C cannot read it."""
    return None if array is None else np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])


def as_page(
    distances: np.ndarray, rows: np.ndarray, first_row: int, columns: Sequence[np.ndarray]
) -> np.ndarray:
    """One shard's result, with what its `columns` hold for those rows."""
    values = [column.reshape(len(column), -1) for column in columns]
    page = np.empty((*rows.shape, _count_fields(columns)))
    page[..., DISTANCE] = distances
    np.add(rows, first_row, out=page[..., ROW])
    field = FIRST_VALUE
    for each in values:
        page[..., field : field + each.shape[1]] = each.take(rows, axis=0)
        field += each.shape[1]
    if (rows[:, -1] < 0).any():
        np.copyto(page[..., :FIRST_VALUE], np.inf, where=(rows < 0)[..., np.newaxis])
    return page


def blank_page(n_lines: int, k: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    return np.full((n_lines, k, _count_fields(columns)), np.inf)


def _count_fields(columns: Sequence[np.ndarray]) -> int:
    return FIRST_VALUE + sum(column[:1].size for column in columns)


def united(lines: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The union of ascending query numbers, and where those of each array stand in it."""
    if len(lines) == 1:
        return lines[0], [np.arange(len(lines[0]))]
    is_present = np.zeros(max((own[-1] + 1 for own in lines if len(own)), default=0), bool)
    for own in lines:
        is_present[own] = True
    if is_present.all():
        return np.arange(len(is_present)), list(lines)
    union = np.flatnonzero(is_present)
    return union, [union.searchsorted(own) for own in lines]


def merged(parts: Sequence[Found]) -> Found:
    """In one piece."""
    pieces = [piece for part in parts for piece in part]
    if len(pieces) == 1:
        return pieces
    lines, places = united([own for own, _ in pieces])
    page = np.full((len(lines), *pieces[0][1].shape[1:]), np.inf)
    for own, (_, other) in zip(places, pieces, strict=True):
        merge_into(page, aligned(own), aligned(other))
    return [(lines, page)]


def page_of(found: Found) -> np.ndarray:
    """Once it is in one piece, which has every query of the block."""
    ((_, page),) = found
    return page


def distances_of(page: np.ndarray) -> np.ndarray:
    return page[..., DISTANCE].copy()


def rows_of(page: np.ndarray) -> np.ndarray:
    """With -1 for padding."""
    return whole_numbers(page, ROW, np.intp, -1)


def whole_numbers(page: np.ndarray, field: int, dtype: type, padding: int) -> np.ndarray:
    values = page[..., field]
    if np.isinf(values[:, -1]).any():
        values = np.where(np.isinf(values), padding, values)
    return values.astype(dtype, order="C")
