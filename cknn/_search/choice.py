"""Choose between the tree and the scan, and build the one chosen.

The column count alone says little: a tree wins on 54 columns of which a few matter, and loses on 8
that all do. So "auto" grows a tree on a sample, counts the work of a few queries, and extends that to
all the rows by the dimension that the neighbours' distances reveal. The costs below are nanoseconds of
one core, fitted to `python -m benchmarks auto`. A wrong choice costs speed alone.
"""

import math
from typing import NamedTuple

import numpy as np

from cknn._search.building import Builder
from cknn._search.calibration import Calibration
from cknn._search.metric import Metric
from cknn._search.refusals import RefusedValueError
from cknn._search.scan import build_scan, calibration_for
from cknn._search.searcher import Searcher
from cknn._search.segments import Segment
from cknn._search.tables import Table, sample_rows
from cknn._search.tree import build_tree, suits_tree

# Up to this many columns the tree is never much worse, whatever the data.
ALWAYS_TREE_WIDTH = 5
# With fewer rows, choosing costs more than choosing wrongly.
FEWEST_PROBED_ROWS = 1200
PROBES = 12
PROBED_NEIGHBOURS = 8
# Building is weighed against one query for this many rows.
ROWS_PER_EXPECTED_QUERY = 10


class Trial(NamedTuple):
    tree_nanoseconds: float
    dimension: float
    kth_distances: np.ndarray
    sample_distances: np.ndarray
    growth: float  # rows for each one in the sample
    lane_bytes: int


def build_segment(builder: Builder, table: Table, algorithm: str, leaf_size: int | None, k: int) -> Segment:
    metric, (n_rows, width) = builder.metric, table.shape
    k = min(k, n_rows)
    if not suits_tree(metric, table.dtype):
        algorithm = "brute"
    elif algorithm == "auto" and (metric.point_width <= ALWAYS_TREE_WIDTH or metric.norm is None):
        algorithm = "kd_tree"
    elif algorithm == "auto" and n_rows < FEWEST_PROBED_ROWS:
        algorithm = "brute"

    sample = sample_rows(table, min(max(n_rows // 64, 65), 268))
    calibration = None if algorithm == "kd_tree" else calibration_for(builder, n_rows, sample)
    guess = None
    if algorithm == "auto":
        algorithm, guess = _cheaper_search(builder, table, calibration, k)
    segment: Segment
    if algorithm == "kd_tree":
        segment = build_tree(builder, table, sample, leaf_size)
        guess = guess or min(80 * 1.4 ** min(width, 16), 200 + n_rows * width / 8)
    else:
        segment = build_scan(builder, table, sample, calibration)
        guess = guess or _plain_scan_nanoseconds(metric, n_rows, calibration, segment.rows.itemsize)
    segment.nanoseconds_per_query = guess
    return segment


def _cheaper_search(
    builder: Builder, table: Table, calibration: Calibration | None, k: int
) -> tuple[str, float | None]:
    """The algorithm, and what a query should cost with it."""
    n_rows, width = table.shape
    try:
        trial = _try_tree(builder, table, k)
    except RefusedValueError:
        return "brute", None  # Building on the whole table will name the value by its true row.
    tree_build = n_rows * width * math.log2(n_rows / 64) * trial.lane_bytes / 16
    scan_build = n_rows * 0.3 * width
    scan_query = _plain_scan_nanoseconds(builder.metric, n_rows, None, trial.lane_bytes)
    if calibration is not None:
        scan_build += n_rows * (20 + 0.6 * width)
        filtering = _plain_scan_nanoseconds(builder.metric, n_rows, calibration, trial.lane_bytes)
        if calibration.axes is not None:
            scan_build += n_rows * 55
            filtering = min(filtering, 900 + trial.tree_nanoseconds / 4)
        verifying = _rows_verified(trial, calibration.typical_error, k) * (20 + width / 5)
        scan_query = filtering + np.fmin(verifying, 1.5 * scan_query).mean()
    n_queries = max(n_rows / ROWS_PER_EXPECTED_QUERY, 1000)
    if tree_build + n_queries * (trial.tree_nanoseconds + 20 * k) < scan_build + n_queries * scan_query:
        return "kd_tree", trial.tree_nanoseconds
    return "brute", scan_query


@np.errstate(all="ignore")
def _rows_verified(trial: Trial, error: float, k: int) -> np.ndarray:
    """For each trial query, how many rows lie within the byte filter's error of the k-th distance."""
    reach = trial.kth_distances + 2 * error
    by_dimension = k * np.where(trial.kth_distances > 0, reach / trial.kth_distances, 1) ** trial.dimension
    by_count = trial.growth * (trial.sample_distances <= reach[:, None]).sum(axis=1)
    # A tie that fills a probe's list runs well past it.
    by_count[trial.sample_distances[:, -1] == trial.sample_distances[:, 1]] *= 8
    # Where only some rows repeat, they are few and common enough for the scan to measure them once.
    is_common_row = (trial.sample_distances[:, -1] == 0) & (trial.kth_distances > 0).any()
    return np.where(is_common_row, k, np.fmax(by_dimension, by_count))


def _plain_scan_nanoseconds(
    metric: Metric, n_rows: int, calibration: Calibration | None, lane_bytes: int
) -> float:
    width = metric.point_width
    if calibration is not None:
        per_row = 0.06 + width * (0.0045 if metric.norm == "largest" else 0.003)
    elif metric.norm is None:
        per_row = 10 + width
    else:
        per_row = (2 + width) * max(lane_bytes, 4) * (0.012 if metric.norm == "powers" else 0.004)
    return 600 + n_rows * per_row


def _try_tree(builder: Builder, table: Table, k: int) -> Trial:
    n_rows, width = table.shape
    n_sampled = min(max(n_rows // 24, 400), 16384, max((1 << 26) // width**2, 200))
    sample = sample_rows(table, n_sampled + PROBES)
    queries, sample = sample[:PROBES], sample[PROBES:]
    tree = build_tree(Builder(builder.level, builder.metric, 1), sample, sample[:32], None)
    searcher = Searcher((tree,))
    growth = n_rows / len(sample)
    sample_k = max(round(k / growth), 1)
    distances = searcher.nearest(queries, max(sample_k, PROBED_NEIGHBOURS))[0]
    if builder.metric.kind in ("sqeuclidean", "cosine"):
        distances = np.sqrt(distances * (2 if builder.metric.kind == "cosine" else 1))

    # A query that is a copy of enough rows only walks down to their leaf. The others must search.
    searching = _searching_probes(distances, sample_k)
    dimension = _dimension(distances[searching], width)
    work = (1 - searching.mean()) * (12 * width + 300)
    if searching.any():
        scale = growth ** min(dimension / 18, 1) * (k / sample_k) ** (0.4 * max(1 - dimension / 18, 0))
        work += searching.mean() * scale * searcher.work_of(queries[searching], sample_k)
    shrinkage = (k / sample_k / growth) ** (1 / dimension)
    lane_bytes = tree.columns.itemsize
    per_work = (0.2 + 0.15 * lane_bytes) * (3 if builder.metric.norm == "powers" else 1)
    return Trial(
        work * per_work, dimension, distances[:, sample_k - 1] * shrinkage, distances, growth, lane_bytes
    )


def _searching_probes(distances: np.ndarray, k: int) -> np.ndarray:
    """Which probes would not find their k neighbours among copies of themselves, in the whole table."""
    searching = distances[:, k - 1] > 0
    have_a_few = ~searching & (distances[:, -1] > 0)
    # Where most rows have a few copies in the sample, those that have none there were only unlucky.
    return searching & (2 * have_a_few.sum() <= len(distances))


@np.errstate(all="ignore")
def _dimension(distances: np.ndarray, width: int) -> float:
    """In D dimensions the j-th distance grows as j^(1/D): the maximum-likelihood estimate of D."""
    gaps = np.fmin(np.log(distances[:, -1:] / distances[:, :-1]), 3)
    return min(1 / max(float(gaps.mean()), 0.01), width) if gaps.size else 1
