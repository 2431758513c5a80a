"""Fit the byte filter to a sample of the points. A poor fit costs speed, never exactness."""

from typing import NamedTuple

import numpy as np

from cknn._search.byte_scan.axes import principal_axes
from cknn._search.byte_scan.segment import SKETCH_WIDTH
from cknn._search.distance.metric import Metric
from cknn._search.storage.reading import points_of
from cknn._search.structure import Survey

# With fewer columns, neighbours are closer than a byte can tell. With more, its sums could overflow.
BYTE_WIDTHS = range(6, 32769)
FEWEST_BYTE_ROWS = 64
FEWEST_SKETCHED_ROWS = 4000
CENTRE_SAMPLE = 65
LARGEST_CODE = 127


class Calibration(NamedTuple):
    centre: np.ndarray
    scales: np.ndarray
    unit: float
    typical_norm: float
    axes: np.ndarray | None
    typical_error: float  # of a row's codes, as a distance


def calibration_for(survey: Survey) -> Calibration | None:
    """None where the byte filter does not suit."""
    metric = survey.metric
    is_bounded = metric.norm in ("squares", "absolutes", "largest") and metric.point_width in BYTE_WIDTHS
    if not is_bounded or survey.n_rows < FEWEST_BYTE_ROWS:
        return None
    return _calibrate(metric, points_of(metric, survey.sample), survey.n_rows >= FEWEST_SKETCHED_ROWS)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2]


@np.errstate(all="ignore")
def _calibrate(metric: Metric, points: np.ndarray, with_axes: bool) -> Calibration | None:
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
        # Clamped, so that an outlier does not take an axis for itself.
        axes = _sketch_axes(np.minimum(np.maximum((points - centre) * scales, -4), 4, dtype=np.float32))
    # Rounding errs by up to half a step in each column.
    width = few.shape[1]
    steps = {"squares": (width / 12) ** 0.5 / LARGEST_CODE, "absolutes": width / 4}.get(
        metric.norm or "", 0.5
    )
    return Calibration(centre, scales, float(unit), typical_norm, axes, steps / unit)


def _sketch_axes(points: np.ndarray) -> np.ndarray | None:
    """Axes for the panel tree, padded as the kernels read them, or None if it would rule out too little."""
    width = points.shape[1]
    # Columns can be their own axes, unless their values repeat so much that no split can be even.
    if width <= SKETCH_WIDTH and 2 * np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0)) > points.size:
        axes: np.ndarray | None = np.eye(SKETCH_WIDTH, width)
    elif (axes := principal_axes(points - points.sum(axis=0) / len(points))) is None:
        return None
    padded = np.zeros((SKETCH_WIDTH, -(-width // 16) * 16), np.float32)
    padded[:, :width] = axes
    return padded
