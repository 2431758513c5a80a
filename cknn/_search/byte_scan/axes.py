"""Find axes of large variance to project points on. Poor axes cost speed, never exactness.

Points and axes are rows of float32, padded with zeros as `padded` makes them.
"""

import numpy as np

from cknn._search.simd.levels import kernel
from cknn._search.storage.aligned import aligned
from cknn._threads import run, spans

PRODUCTS_PER_TASK = 1 << 24
FEWEST_ALIGNED_VALUES = 1 << 14


def padded(n_rows: int, width: int) -> np.ndarray:
    """Zeros, a multiple of 16 wide, with spare columns after that so that rows do not share cache sets."""
    width = -(-width // 16) * 16
    if n_rows * width < FEWEST_ALIGNED_VALUES:
        return np.zeros((n_rows, width + 16), np.float32)[:, :width]
    rows = aligned((n_rows, width + 16), np.float32)
    rows[:] = 0
    return rows[:, :width]


def as_padded(values: np.ndarray) -> np.ndarray:
    rows = padded(*values.shape)
    rows[:, : values.shape[1]] = values
    return rows


class Algebra:
    def __init__(self, level: str, threads: int = 1) -> None:
        self._kernels = kernel(level, "byte_scan.axes_simd", 32)
        self._threads = threads

    def dots(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`left @ right.T`, padded."""
        out = padded(len(left), len(right))
        if len(left) * right.size <= PRODUCTS_PER_TASK:
            self._kernels.dots(left, right, out)
        else:
            tasks = spans(len(left), max(PRODUCTS_PER_TASK // right.size, 32))
            run(lambda span: self._kernels.dots(left[span], right, out[span]), tasks, self._threads)
        return out

    def squared_distances(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Roughly, and not padded."""
        squares = np.square(left).sum(axis=1, keepdims=True) + np.square(right).sum(axis=1)
        return squares - 2 * self.dots(left, right)[:, : len(right)]

    def principal_axes(self, points: np.ndarray, count: int, iterations: int) -> np.ndarray:
        """By the power method, from the first points on, which have a mean of zero. The widest come first."""
        columns, axes = as_padded(points.T), as_padded(points[:count])
        axes += np.eye(*axes.shape, dtype=np.float32)  # Points may repeat.
        # With many axes, it is quicker to go through the points once.
        scatter = self.dots(columns, columns) if 2 * iterations * count > len(columns) else None
        for _ in range(iterations):
            axes = (
                self.dots(self.dots(axes, points), columns) if scatter is None else self.dots(axes, scatter)
            )
            self._kernels.orthonormalise(axes)
        return axes

    def mixed(self, axes: np.ndarray) -> np.ndarray:
        """Axes of the same span that share the variance evenly, so that one step suits all their codes."""
        self._kernels.orthonormalise(axes)
        used = np.flatnonzero(axes.any(axis=1))
        if len(used):
            angles = np.arange(len(used)) + 0.5
            cosines = np.cos(np.outer(angles, angles * (np.pi / len(used)))) * (2 / len(used)) ** 0.5
            axes[used] = self.dots(as_padded(cosines), as_padded(axes[used].T))
        return axes

    def contracting(self, axes: np.ndarray) -> np.ndarray:
        """The axes, contiguous, and shortened just enough that projecting on them lengthens no vector.

        By Gershgorin's theorem, the squared gain is at most the greatest sum of an axis's absolute overlaps.
        An overlap is summed in at least four lanes, so its relative error is below `rounding`.
        """
        rounding = (axes.shape[1] / 4 + 16) * 2.0**-24
        greatest = float(np.abs(self.dots(axes, axes)).sum(axis=1, dtype=np.float64).max())
        gain = (greatest * (1 + 2 * len(axes) * rounding)) ** 0.5
        # The last factor covers rounding the quotients.
        return np.divide(axes, (gain or 1) * (1 + len(axes) * 2.0**-22), out=aligned(axes.shape, np.float32))
