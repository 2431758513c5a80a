"""Which shards a query need not visit, from the boxes around their rows.

Why that is safe. A Minkowski distance of any power is at least each one column's gap, times the scale that
the column's weight gives it; and the chord between two places is at least each gap between their unit
vectors. So if a query is further than its radius from a box along one axis, it is that far from every row in
it. The radius is first widened by far more than the rounding of any distance. Adding it to a coordinate
rounds too, but never past a box's edge, which is itself a float64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric

_MARGIN = 1e-6  # relative, and on the unit sphere also absolute
_UNDERFLOW = 1e-300  # distances below this may have been rounded to 0
_LEAST_POWER = 1e-3  # a root of 1 / p multiplies the rounding of a sum by as much
_LARGEST_SCALE = 1e100  # a column with a scale beyond this, or below its inverse, is not used
_MOST_AXES = 4
_LEAST_MERIT = 0.02  # of an axis, as a share of the best one's
# Skipping takes a second round, which pays if a typical row rules out this share of the other shards.
_LEAST_SKIPPED = 0.3


class Box(NamedTuple):
    """Around one shard's points. A typical row has its neighbours within the distance `reach`."""

    low: np.ndarray
    high: np.ndarray
    reach: float


def has_boxes(metric: Metric) -> bool:
    is_norm = metric.norm in ("squares", "absolutes", "largest", "powers") and metric.p >= _LEAST_POWER
    return is_norm and (not metric.is_mapped or _is_on_sphere(metric))


def points_of(rows: Any, metric: Metric, axes: Any = slice(None)) -> np.ndarray:
    """With a line for each axis. A value that the search will refuse may give anything."""
    with np.errstate(all="ignore"):
        is_sparse = isinstance(rows, SparseRows)
        if not _is_on_sphere(metric):
            return rows.to_scipy()[:, axes].toarray().T if is_sparse else rows.T[axes]
        latitude, longitude = (rows.toarray() if is_sparse else rows).T.astype(np.float64)
        across = np.cos(latitude)
        return np.stack((across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)))[axes]


def extremes(points: np.ndarray) -> np.ndarray:
    """The least and the greatest along each axis. NumPy is slow across a few interleaved columns."""
    points = np.ascontiguousarray(points) if len(points) < 32 else points
    return np.stack((points.min(axis=1), points.max(axis=1)), axis=1).astype(np.float64)


class Boxes:
    """All the shards' boxes, along the few axes that tell them apart best. A Metric cannot be pickled."""

    def __init__(self, boxes: Sequence[Box], make_metric: Callable[[], Metric]) -> None:
        self._make_metric = make_metric
        metric = make_metric()
        lows, highs, reaches = (np.array(each) for each in zip(*boxes, strict=True))
        centres = lows / 2 + highs / 2
        scales = np.ones(lows.shape[1]) if metric.scales is None else metric.scales
        usable = np.flatnonzero((scales > 1 / _LARGEST_SCALE) & (scales < _LARGEST_SCALE))
        with np.errstate(all="ignore"):
            # How far the boxes are, on the whole, from the outermost centres.
            apart = np.maximum(centres.max(axis=0) - highs, 0) + np.maximum(lows - centres.min(axis=0), 0)
            merits = (apart.mean(axis=0) * scales)[usable]
            best = (-merits).argsort()[:_MOST_AXES]
            self._axes = usable[best[~(merits[best] < _LEAST_MERIT * merits[best[:1]])]]
            self._scales = scales[self._axes, np.newaxis]
            self._lows, self._highs = lows[:, self._axes], highs[:, self._axes]
            self._largest_first = (-((self._highs - self._lows) * self._scales.T).sum(axis=1)).argsort()
        self.is_worthwhile = len(usable) > 0 and len(boxes) > 1
        if self.is_worthwhile:
            reached = self.reached(centres.T[self._axes], reaches, np.arange(len(boxes)))
            self.is_worthwhile = sum(map(len, reached)) <= (1 - _LEAST_SKIPPED) * len(boxes) * (
                len(boxes) - 1
            )

    def __len__(self) -> int:
        return len(self._lows)

    def points(self, table: Any) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(points_of(table, self._make_metric(), self._axes), np.float64)

    def homes(self, points: np.ndarray) -> np.ndarray:
        """The shard that each query visits first: the smallest box that holds it, or else the nearest."""
        homes = np.full(points.shape[1], -1, np.int32)
        for shard in self._largest_first:
            homes[self._overlapping(shard, points, points)] = shard
        outside = np.flatnonzero(homes < 0)
        if len(outside):
            points, least_gaps = points[:, outside], np.full(len(outside), np.inf)
            homes[outside] = 0
            for shard, (low, high) in enumerate(zip(self._lows, self._highs, strict=True)):
                with np.errstate(all="ignore"):
                    gaps = (np.maximum(low[:, None] - points, points - high[:, None]) * self._scales).max(
                        axis=0
                    )
                homes[outside[gaps < least_gaps]] = shard
                np.fmin(least_gaps, gaps, out=least_gaps)
        return homes

    def reached(self, points: np.ndarray, distances: np.ndarray, homes: np.ndarray) -> list[np.ndarray]:
        """For each shard, the queries from other homes that may have a row there within their distances."""
        metric = self._make_metric()
        with np.errstate(all="ignore"):
            radii = metric.radii_of(distances * (1 + _MARGIN) + _UNDERFLOW) + _MARGIN * _is_on_sphere(metric)
            reach = radii / self._scales + _UNDERFLOW
            starts, ends = points - reach, points + reach
        found = (self._overlapping(shard, starts, ends) for shard in range(len(self)))
        return [lines[homes[lines] != shard] for shard, lines in enumerate(found)]

    def _overlapping(self, shard: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        is_apart = np.zeros(starts.shape[1], bool)
        for start, end, low, high in zip(starts, ends, self._lows[shard], self._highs[shard], strict=True):
            is_apart |= end < low
            is_apart |= start > high
        return np.flatnonzero(~is_apart)


def _is_on_sphere(metric: Metric) -> bool:
    return metric.name == "haversine"
