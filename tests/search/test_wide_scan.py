"""The leading panels of a wide byte scan, and a scan that threads share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from numpy.testing import assert_array_equal
from searching import build, metric_of, nearest, within, work_per_query

from cknn._search.byte_scan import leading
from cknn._search.byte_scan.axes import Algebra, as_padded
from cknn._search.plain_scan.pairwise import pairwise


def flat_rows(n_rows, width=150, rank=20, noise=0.0):
    """Without noise they lie in the span of the leading axes, where the bound is the distance itself."""
    rng = np.random.default_rng(n_rows)
    rows = np.einsum("ij,jk", rng.standard_normal((n_rows, rank)), rng.standard_normal((rank, width)))
    return rows + noise * rng.standard_normal(rows.shape)


def with_leading_panels(rows, metric):
    index = build(rows, metric, algorithm="brute")
    index.segments[0].add_leading_panels(2)
    assert index.segments[0].leading is not None
    return index


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize(("n_rows", "rank"), [(1500, 20), (4200, 6)], ids=["in order", "panel tree"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_leading_panels_change_no_answer(name, n_rows, rank, dtype, simd_level):
    rows = flat_rows(n_rows + 40, rank=rank, noise=0.05)
    rows = ((rows - rows.min()) * (255 / np.ptp(rows))).astype(dtype)
    rows[100::9] = rows[100]
    queries, rows = rows[:40] * np.geomspace(1, 1e4, 40)[::-1, None].clip(1e3) / 1e3, rows[40:]
    queries[0], queries[1] = rows[60], 1e30
    metric = metric_of(name, 150)
    index = with_leading_panels(rows, metric)
    for k in (1, 7, 300):
        assert_array_equal(nearest(index, queries, k), oracle.least(pairwise(queries, rows, metric), k))


@pytest.mark.parametrize("away", [0, 1, 1e3, 1e6])
def test_a_row_at_the_radius_and_in_the_span_of_the_axes_is_found(away, simd_level):
    """Far from the centre, rounding a projection moves it further than the neighbours lie apart."""
    rows, metric = flat_rows(1500), metric_of("euclidean", 150)
    rng = np.random.default_rng(0)
    rows[:60] = (
        rows[:60] * (1e-3 if away else 1) + away * rng.standard_normal(150) * (np.arange(60) < 12)[:, None]
    )
    queries = rows[:60] + 1e-3 * rng.standard_normal((60, 1)) * rows[100:160]
    distances = pairwise(queries, rows, metric)
    radii = np.sort(distances, axis=1)[np.arange(60), np.arange(60) % 4]
    _, _, offsets = within(with_leading_panels(rows, metric), queries, radii)
    assert_array_equal(np.diff(offsets), (distances <= radii[:, None]).sum(axis=1))


@pytest.mark.parametrize("rank", [3, 64])
def test_projecting_lengthens_nothing_and_keeps_nearly_all(rank, simd_level):
    algebra, points = Algebra(simd_level), as_padded(flat_rows(300, rank=rank) / 10)
    axes = algebra.contracting(algebra.mixed(algebra.principal_axes(points, 64, iterations=2))).astype(float)
    assert np.linalg.norm(axes, 2) <= 1
    assert np.linalg.norm(points @ axes.T) > 0.995 * np.linalg.norm(points)


def test_leading_panels_wait_for_the_queries_that_pay_and_then_save_work():
    rows, metric = flat_rows(3600, width=256, noise=0.1), metric_of("euclidean", 256)
    queries, rows = rows[:100], rows[100:]
    index = build(rows, metric, algorithm="brute")
    expected, before = nearest(index, queries, 5), work_per_query(index, queries)
    assert index.segments[0].leading is None
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: nearest(index, queries, 5), range(150)):
            assert_array_equal(found, expected)
    for _ in range(150):  # A call that finds another thread packing does none, so some may be left.
        if index.segments[0].leading is None:
            nearest(index, queries, 5)
    share = 0.6 if metric.level == "avx512" else 0.5  # Its panels hold more rows, so more of them pass.
    assert work_per_query(index, queries) < share * before


def test_short_calls_each_pack_a_few_leading_panels():
    rows, metric = flat_rows(9000), metric_of("euclidean", 150)
    index = build(rows, metric, algorithm="brute")
    segment, expected = index.segments[0], nearest(index, rows[::300], 3)
    n_calls = 1
    while not segment.add_leading_panels(1, share=1e-9):
        assert segment.leading is None
        n_calls += 1
    assert n_calls > 3
    assert segment.leading is not None
    assert_array_equal(nearest(index, rows[::300], 3), expected)


def test_rows_that_vary_in_every_direction_get_no_leading_panels():
    segment = build(
        flat_rows(2000, rank=0, noise=1), metric_of("euclidean", 150), algorithm="brute"
    ).segments[0]
    segment.anticipate(10**9, 1)
    assert segment.leading is None


def test_leading_panels_that_rule_out_nothing_cost_little():
    rows, metric = flat_rows(3000, noise=0.1), metric_of("euclidean", 150)
    queries = 100 * flat_rows(50, rank=0, noise=1)
    plain = work_per_query(build(rows, metric, algorithm="brute"), queries)
    assert work_per_query(with_leading_panels(rows, metric), queries) < 1.1 * plain


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_to_build_leading_panels_leaves_the_index_working(error, monkeypatch):
    def fail(*_):
        raise error

    rows, metric = flat_rows(1500), metric_of("euclidean", 150)
    index = build(rows, metric, algorithm="brute")
    with monkeypatch.context() as patch:
        patch.setattr(leading, "aligned", fail)
        if error is MemoryError:
            index.segments[0].anticipate(10**9, 1)
        else:
            with pytest.raises(error):
                index.segments[0].anticipate(10**9, 1)
    assert_array_equal(nearest(index, rows[:20], 3), oracle.least(pairwise(rows[:20], rows, metric), 3))
    assert (index.segments[0].leading is None) == (error is MemoryError)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_threads_that_share_one_scan_find_what_one_thread_does(p, simd_level):
    rng = np.random.default_rng(0)
    rows, metric = rng.integers(4, size=(70_000, 100), dtype=np.uint8), metric_of("minkowski", 100, p=p)
    rows[::20] = rows[0]
    index = build(rows, metric, algorithm="brute").appended(rows[:50])
    assert index.segments[0].shares_rows(1, 5)
    # The last is so far that the bytes give up.
    queries = np.concatenate([rows[:1], rows[-1:], rng.random((2, 100)), np.full((1, 100), 1e9)])
    for some, k in ((queries[:1], 5), (queries[1:2], 1), (queries[:4], 200), (queries, 5)):
        assert_array_equal(nearest(index, some, k, threads=3), nearest(index, some, k))
