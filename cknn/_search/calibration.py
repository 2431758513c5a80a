"""Fit the byte filter to a sample of the points. A poor fit costs speed, never exactness."""

from typing import NamedTuple

import numpy as np

from cknn._search.metric import Metric
from cknn._search.segments import LAYOUT

CENTRE_SAMPLE = 65
LARGEST_CODE = 127
AXIS_ITERATIONS = 2
NEIGHBOUR_PROBES = 12


class Calibration(NamedTuple):
    centre: np.ndarray
    scales: np.ndarray
    unit: float
    typical_norm: float
    axes: np.ndarray | None
    typical_error: float  # of a row's codes, as a distance


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2]


@np.errstate(all="ignore")
def calibrate(metric: Metric, points: np.ndarray, with_axes: bool) -> Calibration | None:
    """None if the points are too extreme for the filter's arithmetic."""
    few = points[:CENTRE_SAMPLE]
    column_scales = np.ones(few.shape[1]) if metric.scales is None else metric.scales
    centre = _middle(np.ascontiguousarray(few.T))
    offsets = np.abs(few - centre) * column_scales
    spans = offsets.max(axis=1)
    span = _middle(spans) or spans.max() or 1.0
    # For norms other than squares all rows share one step, which should reach all but the outliers.
    reach = span if metric.norm == "squares" else min(1.1 * spans.max() or 1.0, 3 * span) / LARGEST_CODE
    unit = 1 / reach
    scales = column_scales * unit
    if not (1e-280 < unit < 1e280 and scales.max() < 1e290 and np.isfinite(centre).all()):
        return None
    scales[scales < 1e-290] = 0
    typical_norm = float(np.sqrt(_middle(np.square(offsets * unit).sum(axis=1))))
    axes = None
    if with_axes and metric.norm == "squares":
        axes = _principal_axes(np.clip((points - centre) * scales, -4, 4).astype(np.float32))
    # Rounding errs by up to half a step in each column.
    width = few.shape[1]
    steps = {"squares": (width / 12) ** 0.5 / LARGEST_CODE, "absolutes": width / 4}.get(
        metric.norm or "", 0.5
    )
    return Calibration(centre, scales, float(unit), typical_norm, axes, steps / unit)


def _principal_axes(points: np.ndarray) -> np.ndarray | None:
    """Orthonormal axes of large variance, or None if they would rule out too little.

    These products avoid BLAS, whose threads would go on spinning while the index is built.
    """
    n_axes, width = LAYOUT["sketch_width"], points.shape[1]
    padded = np.zeros((n_axes, -(-width // 16) * 16), np.float32)
    # Columns can be their own axes, unless their values repeat so much that no split can be even.
    if width <= n_axes and 2 * np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0)) > points.size:
        padded[:, :width] = np.eye(n_axes, width)
        return padded
    points = points - points.mean(axis=0)
    probes, points = points[:NEIGHBOUR_PROBES], points[NEIGHBOUR_PROBES:]
    axes = points[: min(n_axes, width)]
    for _ in range(AXIS_ITERATIONS):
        pulled = np.einsum("ar,rc->ac", np.einsum("ac,rc->ar", axes, points), points)
        axes = np.ascontiguousarray(np.linalg.qr(pulled.T)[0].T)

    # Boxes in the sketch can only rule out rows if sketches lie further apart than neighbours do.
    squares = np.einsum("rc,rc->r", points, points) - 2 * np.einsum("pc,rc->pr", probes, points)
    to_neighbour = (squares.min(axis=1) + np.einsum("pc,pc->p", probes, probes)).mean()
    between_sketches = 2 * np.square(np.einsum("ac,pc->pa", axes, probes)).sum(axis=1).mean()
    if not between_sketches > 1.2 * to_neighbour:
        return None

    # The bound needs a projection that lengthens nothing. By Gershgorin's theorem this division sees to it.
    exact = axes.astype(np.float64)
    gain = np.sqrt(np.abs(np.einsum("ac,bc->ab", exact, exact)).sum(axis=1).max())
    padded[: len(axes), :width] = exact / (gain * 1.00001)
    return padded if np.isfinite(padded).all() else None
