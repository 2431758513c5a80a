"""The training rows' groups, as a search sees them."""

from functools import cached_property

import numpy as np


class GroupCodes:
    """Each row's group, as a code below `count`. A query may also have `count`, the code of no row."""

    def __init__(self, codes: np.ndarray, count: int) -> None:
        self.codes, self.count = codes, count

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.count + 1)

    @cached_property
    def _by_group(self) -> tuple[np.ndarray, np.ndarray]:
        return order_of(self.codes, self.count), self.sizes.cumsum() - self.sizes

    def members(self, codes: np.ndarray) -> np.ndarray:
        """The rows of each of these groups in turn, ascending."""
        rows, starts = self._by_group
        sizes = self.sizes[codes]
        if len(codes) == 1:
            return rows[starts[codes[0]] :][: sizes[0]]
        return rows[np.arange(sizes.sum()) + np.repeat(starts[codes] - sizes.cumsum() + sizes, sizes)]


def order_of(codes: np.ndarray, largest: int) -> np.ndarray:
    """A stable argsort. NumPy's is by radix for up to 16 bits."""
    return codes.astype(np.min_scalar_type(largest)).argsort(kind="stable")
