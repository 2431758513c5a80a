"""Fit the byte filter to a sample of the points. A poor fit costs speed, never exactness."""

from typing import NamedTuple

import numpy as np

from cknn._search.byte_scan.axes import Algebra
from cknn._search.byte_scan.segment import SKETCH_WIDTH, Quantizer
from cknn._search.distance.metric import Metric
from cknn._search.storage.reading import points_of
from cknn._search.structure import Survey, fewest_sampled

# With fewer columns, neighbours are closer than a byte can tell. With more, its sums could overflow.
BYTE_WIDTHS = range(6, 32769)
FEWEST_BYTE_ROWS = 64
FEWEST_SKETCHED_ROWS = 2500
LARGEST_CODE = 127
PROBES = 12
# Boxes in the sketch can only rule out rows if sketches lie further apart than neighbours do.
LEAST_SPREAD = 1.2


class Calibration(NamedTuple):
    centre: np.ndarray
    scales: np.ndarray
    unit: float
    typical_norm: float
    axes: np.ndarray | None


def calibration_for(survey: Survey) -> Calibration | None:
    """None where the byte filter does not suit."""
    metric = survey.metric
    is_bounded = metric.norm in ("squares", "absolutes", "largest") and metric.point_width in BYTE_WIDTHS
    if not is_bounded or survey.n_rows < FEWEST_BYTE_ROWS:
        return None
    calibration = _calibrate(metric, points_of(metric, survey.sample[: fewest_sampled(survey.width)]))
    if calibration is None or not _may_sketch(survey):
        return calibration
    # Clamped, so that an outlier does not take an axis for itself.
    points = Quantizer(metric, calibration).centred(survey.sample).clip(-4, 4)
    return calibration._replace(axes=_sketch_axes(Algebra(metric.level), points, metric.point_width))


def _may_sketch(survey: Survey) -> bool:
    return survey.metric.norm == "squares" and survey.n_rows >= FEWEST_SKETCHED_ROWS


def is_diffuse(survey: Survey) -> bool:
    """Whether boxes on the best axes would rule out too little, as a tree's on the columns then would."""
    calibration = survey.once(calibration_for)
    return calibration is not None and _may_sketch(survey) and calibration.axes is None


def _middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2]


@np.errstate(all="ignore")
def _calibrate(metric: Metric, few: np.ndarray) -> Calibration | None:
    """None if the points are too extreme for the filter's arithmetic."""
    column_scales = np.ones(few.shape[1]) if metric.scales is None else metric.scales
    centre = _middle(np.ascontiguousarray(few.T)).copy()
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
    return Calibration(centre, scales, float(unit), typical_norm, None)


@np.errstate(all="ignore")
def _sketch_axes(algebra: Algebra, points: np.ndarray, width: int) -> np.ndarray | None:
    """Axes for the panel tree, or None if it would rule out too little."""
    # Columns can be their own axes, unless their values repeat so much that no split can be even.
    if (
        width <= SKETCH_WIDTH
        and 2 * np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0)) > len(points) * width
    ):
        return np.eye(SKETCH_WIDTH, points.shape[1], dtype=np.float32)
    points -= points.sum(axis=0) / len(points)
    probes, points = points[:PROBES], points[PROBES:]
    axes = algebra.principal_axes(points, SKETCH_WIDTH, iterations=2)
    # Two points drawn at random are twice as far apart, in squares, as either is from the mean.
    between_sketches = 2 * np.square(algebra.dots(probes, axes)).sum()
    to_neighbours = algebra.squared_distances(probes, points).min(axis=1).sum()
    return algebra.contracting(axes) if between_sketches > LEAST_SPREAD * to_neighbours else None
