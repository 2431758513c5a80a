"""Read training rows back from the segments that hold them, by their numbers."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.segment import Segment
from cknn._search.sparse_scan.segment import SparseSegment

Numbers = range | np.ndarray  # of rows, ascending


def as_array(numbers: Numbers) -> np.ndarray:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def as_index(numbers: Numbers) -> slice | np.ndarray:
    return slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers


def simplest(numbers: Numbers) -> Numbers:
    """A range, if there is no gap."""
    if len(numbers) and numbers[-1] - numbers[0] == len(numbers) - 1:
        return range(numbers[0], numbers[-1] + 1)
    return numbers


def joined(pieces: Sequence[Numbers]) -> Numbers:
    pieces = [piece for piece in pieces if len(piece)] or [range(0)]
    if len(pieces) == 1:
        return pieces[0]
    if pieces[-1][-1] - pieces[0][0] == sum(map(len, pieces)) - 1:
        return range(pieces[0][0], pieces[-1][-1] + 1)
    return np.concatenate([as_array(piece) for piece in pieces])


def find_in(segment: Segment, numbers: Numbers) -> tuple[Numbers, Numbers]:
    """Which of these rows the segment holds, and which of its own rows those are."""
    own = segment.numbers
    if not len(own):
        return range(0), range(0)
    start, stop = bisect_left(numbers, own[0]), bisect_left(numbers, own[-1] + 1)
    between = numbers[start:stop]
    if isinstance(own, range):
        if isinstance(between, range):
            return range(start, stop), range(between.start - own.start, between.stop - own.start)
        return range(start, stop), between - own.start
    between = as_array(between)
    places = own.searchsorted(between)
    is_held = own[places] == between
    return simplest(start + np.flatnonzero(is_held)), simplest(places[is_held])


class HeldRows:
    """The rows of these numbers, as a table."""

    def __init__(self, segments: Sequence[Segment], numbers: Numbers) -> None:
        self.segments, self.numbers = segments, numbers
        self.shape = (len(numbers), segments[0].shape[1])
        self.dtype = np.result_type(*(segment.dtype for segment in segments))

    def __getitem__(self, rows: slice) -> Any:
        part = HeldRows(self.segments, self.numbers[rows])
        if isinstance(self.segments[0], SparseSegment):
            return part._sparse()
        for segment in self.segments:
            if not isinstance(part.numbers, range) and len(places := find_in(segment, part.numbers)[1]):
                if len(places) == len(part.numbers):
                    return segment.take(as_array(places)).astype(self.dtype, copy=False)
                break
        return part.read_into(np.empty(part.shape, self.dtype))

    def chosen(self, lines: np.ndarray) -> HeldRows:
        numbers = self.numbers
        return HeldRows(
            self.segments, lines + numbers.start if isinstance(numbers, range) else numbers[lines]
        )

    def read_into(self, out: np.ndarray) -> np.ndarray:
        for segment in self.segments:
            lines, places = find_in(segment, self.numbers)
            if isinstance(lines, range) and isinstance(places, range) and 64 * len(places) >= len(segment):
                segment.read_into(out[as_index(lines)], places.start)
            elif len(places):
                out[as_index(lines)] = segment.take(as_array(places))
        return out

    def _sparse(self) -> SparseRows:
        found = [find_in(segment, self.numbers) for segment in self.segments]
        pieces: list[Any] = [
            segment.table[as_index(places) if len(places) else slice(0)]  # type: ignore[attr-defined]
            for segment, (_, places) in zip(self.segments, found, strict=True)
        ]
        table = SparseRows.stacked(pieces)
        lines = np.concatenate([as_array(lines) for lines, _ in found])
        return table[lines.argsort()] if (lines[1:] < lines[:-1]).any() else table
