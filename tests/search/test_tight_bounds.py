"""Data made to use up all the room that the byte filter's sums and bounds, and the sort's keys, allow."""

import numpy as np
import oracle
import pytest
from searching import build, metric_of, nearest, within, work_per_query

from cknn._search.byte_scan.segment import ByteScanSegment
from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.index import Index
from cknn._search.plain_scan.pairwise import pairwise


def byte_scan(rows, metric):
    index = build(rows, metric, algorithm="brute")
    assert isinstance(index.segments[0], ByteScanSegment)
    return index


def assert_scan_is_exact(rows, queries, k, p=2):
    metric = metric_of("minkowski", rows.shape[1], p=p)
    found = nearest(byte_scan(rows, metric), queries, k)
    np.testing.assert_array_equal(found, oracle.least(pairwise(queries, rows, metric), k))


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("width", [8, 31, 32, 33, 64, 100, 515])
@pytest.mark.parametrize("pattern", ["1", "10", "1100", "0011", "1000", "1" + "0" * 15, "11" + "0" * 30])
def test_the_largest_codes_do_not_overflow(p, width, pattern, simd_level):
    rng = np.random.default_rng(width)
    in_use = np.resize([int(digit) for digit in pattern], width)
    rows = rng.choice([-1.0, 1], (200, width)) * in_use
    rows[0] = in_use
    rows = np.concatenate([rows, -rows, np.zeros((400, width))])[rng.permutation(800)]
    rows += 1e-3 * rng.standard_normal(rows.shape)
    assert_scan_is_exact(rows, np.concatenate([rows[:60], [in_use, -in_use]]), 1, p)


@pytest.mark.parametrize("width", [64, 96, 400])
@pytest.mark.parametrize("length", [1, 0.3, 0.05])
def test_a_row_that_lies_along_the_query_s_rounding_error_is_found(width, length, simd_level):
    """The query's codes keep only its first two columns, which cannot tell the rows apart."""
    rng = np.random.default_rng(width)
    signs = rng.choice([-1.0, 1], (20, width))
    signs[:, :2] = 0
    queries = signs * np.resize([0.49 / 127, 0.49 / 63], (20, 1))
    queries[:, :2] = 1
    rows = np.concatenate([signs, -signs]) * length / np.sqrt(width)
    # Rows of one column each centre the codes on zero, and keep the queries from counting as far.
    rows = np.concatenate([rows, 2 * np.eye(width)[rng.integers(width, size=200)]])[rng.permutation(240)]
    metric = metric_of("minkowski", width)
    distances = pairwise(queries, rows, metric)
    own = (np.sign(rows) == signs[:, None]).all(axis=2)
    radii = np.where(own, distances, np.inf).min(axis=1)
    _, _, offsets = within(byte_scan(rows, metric), queries, radii)
    np.testing.assert_array_equal(np.diff(offsets), (distances <= radii[:, None]).sum(axis=1))


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_byte_filter_does_the_work(p, simd_level):
    """It may hand a query to the full-precision scan, whose answers are as right."""
    rows, metric = np.random.default_rng(0).random((20_064, 128)), metric_of("minkowski", 128, p=p)
    in_floats = Index((FloatScanSegment(metric, rows[64:]),), None)
    work = work_per_query(byte_scan(rows[64:], metric), rows[:64])
    assert work < work_per_query(in_floats, rows[:64]) / 2


@pytest.mark.parametrize("width", [8, 70])
def test_near_and_far_queries_share_a_chebyshev_scan(width, simd_level):
    rng = np.random.default_rng(0)
    queries = rng.random((40, width)) * np.geomspace(1, 50, 40)[:, None]
    assert_scan_is_exact(rng.random((5000, width)), queries, 7, np.inf)


@pytest.mark.parametrize("count", [2, 7, 16, 17, 33, 49, 64, 65, 300])
@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
def test_distances_that_round_to_one_float_are_sorted(count, scale, simd_level):
    rng = np.random.default_rng(count)
    distances = scale * (rng.integers(0, 3, (30, count)) + 1e-15 * rng.integers(0, 9, (30, count)))
    distances[rng.random(distances.shape) < 0.2] = np.finfo(float).max
    index = build(np.zeros((count, count)), metric_of("precomputed", count))
    np.testing.assert_array_equal(nearest(index, distances, count), oracle.least(distances, count))
