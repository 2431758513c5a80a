"""An immutable array with amortised appending."""

from __future__ import annotations

import numpy as np


class AppendOnly:
    """`values` never changes: `appended` gives a new object, which may share its memory."""

    __slots__ = ("_room", "values")

    def __init__(self, values: np.ndarray, buffer: np.ndarray | None = None) -> None:
        """Take `values` over. They are the start of `buffer`, if there is one."""
        self.values = values
        # Only one successor may write after `values`. `list.pop` is atomic, so it picks that one.
        self._room = [] if buffer is None else [buffer]

    def appended(self, more: np.ndarray) -> AppendOnly:
        start = len(self.values)
        stop = start + len(more)
        try:
            buffer = self._room.pop()
        except IndexError:
            buffer = self.values
        if len(buffer) < stop:
            buffer = np.empty((stop + start // 2, *self.values.shape[1:]), self.values.dtype)
            buffer[:start] = self.values
        buffer[start:stop] = more
        return AppendOnly(buffer[:stop], buffer)


def extend(
    column: AppendOnly | None, more: np.ndarray | None, lengths: tuple[int, int], fill: int
) -> AppendOnly | None:
    """Append to a column that stays None for as long as all of it would be `fill`.

    `lengths` are those of the column and of `more`.
    """
    if column is None:
        if more is None:
            return None
        column = AppendOnly(np.full((lengths[0], *more.shape[1:]), fill, more.dtype))
    return column.appended(np.full(lengths[1], fill, column.values.dtype) if more is None else more)
