"""Dask collections as lists of partitions, and lining up two that are partitioned differently."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
from dask.delayed import Delayed, delayed

from cknn._inputs.sparse import is_sparse
from cknn.distributed._evaluation import shareable

# The most results that one task combines, which bounds its memory.
FAN_IN = 8


class KeepAlive:
    """A task that passes its argument on, and meanwhile holds objects on the client.

    A graph built with `delayed` names its futures without holding them. The workers would drop the shards
    under a lazy result as soon as its model was refitted or deleted.
    """

    def __init__(self, *held: Any) -> None:
        self._held = held

    def __call__(self, value: Any) -> Any:
        return value

    def __reduce__(self) -> tuple:
        return KeepAlive, ()


def split(collection: Any, name: str) -> list[Delayed]:
    """Partitions of whole rows, in order. Anything held in memory is one partition.

    The graph is not optimised, as that would give each column of a frame its own evaluation of the frame.
    """
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return shareable(list(whole_rows.to_delayed(optimize_graph=False).ravel()))
    if not hasattr(collection, "__len__"):
        raise TypeError(
            f"{name} must be an array or a series with a value for each row, got {collection!r:.60}."
        )
    if hasattr(collection, "to_delayed"):
        return collection.to_delayed(optimize_graph=False)
    return [delayed(collection, traverse=False)]


def known_lengths(collection: Any) -> list[int] | None:
    """The partitions' lengths, if they can be had without computing anything."""
    if not dask.is_dask_collection(collection):
        return [collection.shape[0] if is_sparse(collection) else len(collection)]
    if isinstance(collection, da.Array) and not math.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    return None


def map_partitions(function: Callable[[Any], Any], parts: Sequence[Delayed], name: str) -> list[Delayed]:
    """`function` of each partition. An error says which partition its row numbers refer to."""
    return [
        delayed(call_with_note)(function, part, f"Rows are counted within partition {number} of {name}.")
        for number, part in enumerate(parts)
    ]


def call_with_note(function: Callable[[Any], Any], argument: Any, note: str) -> Any:
    try:
        return function(argument)
    except (ValueError, TypeError) as error:
        error.add_note(note)
        raise


def bounds_of(lengths: Sequence[int]) -> list[int]:
    return list(accumulate(lengths, initial=0))


def cut(parts: Sequence[Delayed], lengths: Sequence[int], bounds: Sequence[int]) -> list[list[Delayed]]:
    """For each range of rows between two `bounds`, the pieces of the partitions that make it up."""
    starts = bounds_of(lengths)

    def piece(number: int, start: int, stop: int) -> Delayed:
        first, last = max(0, start - starts[number]), min(lengths[number], stop - starts[number])
        return (
            parts[number] if last - first == lengths[number] else delayed(_rows)(parts[number], first, last)
        )

    return [
        [
            piece(number, start, stop)
            for number in range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))
            if lengths[number]
        ]
        for start, stop in pairwise(bounds)
    ]


def reduce_in_groups(combine: Callable[[Sequence], Any], items: Sequence[Delayed]) -> Delayed:
    """One result from one or more, combined in their order, a few at a time."""
    task = delayed(partial(_combine, combine))
    items = [task(*items[first : first + FAN_IN]) for first in range(0, len(items), FAN_IN)]
    return items[0] if len(items) == 1 else reduce_in_groups(combine, items)


def _combine(combine: Callable[[Sequence], Any], *items: Any) -> Any:
    return combine(items)


def _rows(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]
