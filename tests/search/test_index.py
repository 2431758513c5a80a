"""The index's own duties: refusing values, choosing a search, and bounded work on hostile data."""

import tracemalloc

import numpy as np
import oracle
import pytest
from searching import build, metric_of, nearest, within, work_per_query

from cknn import build_info
from cknn._search.byte_scan import cost as byte_scan_cost
from cknn._search.plain_scan.pairwise import pairwise


def euclidean_index(rows, **settings):
    return build(rows, metric_of("minkowski", rows.shape[1]), **settings)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute", "auto"])
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_the_first_bad_value_is_named_whichever_thread_meets_one(algorithm, dtype, value, cause):
    rows = np.random.default_rng(0).normal(size=(40_000, 9)).astype(dtype)
    index = euclidean_index(rows, algorithm=algorithm)
    rows[[1234, 1235, 39_000], [7, 0, 2]] = value
    for call in (
        lambda: euclidean_index(rows, algorithm=algorithm, threads=3),
        lambda: index.appended(rows, threads=3),
        lambda: nearest(index, rows, 1, threads=3),
        lambda: nearest(index, rows[:2000], 1),
    ):
        with pytest.raises(ValueError, match=f"{cause}.* row 1234, column 7"):
            call()


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("misfit", [-1, 256, 0.5, 2**24 + 1, 0.1])
def test_one_value_that_needs_a_wider_type_is_kept(algorithm, misfit, simd_level):
    rows = np.random.default_rng(1).integers(0, 256, (5000, 10)).astype(float)
    rows[4321, 3] = misfit
    np.testing.assert_array_equal(euclidean_index(rows, algorithm=algorithm).rows(), rows)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda rng: rng.normal(size=(30_000, 3)), "kd_tree"),
        (lambda rng: rng.normal(size=(30_000, 10)), "brute"),
        (lambda rng: rng.normal(size=(30_000, 40)), "brute"),
        (lambda rng: rng.normal(size=(30_000, 20)) * np.r_[1e6, 1e6, np.ones(18)], "kd_tree"),
        (lambda rng: np.tile(rng.normal(size=(50, 30)), (600, 1)), "kd_tree"),
        (lambda rng: rng.random((3000, 13))[rng.integers(3000, size=200_000)], "kd_tree"),
        (lambda rng: rng.random((40, 188))[rng.integers(40, size=4000)], "kd_tree"),
    ],
)
def test_auto_judges_by_the_data_and_not_the_width(make, expected, monkeypatch):
    monkeypatch.setattr(byte_scan_cost, "LEVEL_FACTORS", {})
    assert euclidean_index(make(np.random.default_rng(2))).algorithm == expected


@pytest.mark.parametrize(
    "column",
    [np.arange(200_000) % 2, np.arange(200_000), np.tile(2.0 ** -np.arange(500), 400)],
    ids=["two values", "sorted", "halving"],
)
def test_degenerate_rows_cost_a_tree_little_more_than_random_ones(column):
    rng = np.random.default_rng(3)
    rows = column[:, None].astype(float)
    queries = rows[rng.integers(0, len(rows), 20)] * 1.25
    index = euclidean_index(rows, threads=2)
    np.testing.assert_array_equal(nearest(index, queries, 5)[1], oracle.nearest(rows, queries, 5)[1])
    usual = work_per_query(euclidean_index(rng.random(rows.shape)), rng.random(queries.shape))
    assert work_per_query(index, queries) < 3 * usual


def test_strays_among_copies_of_one_row_cost_a_tree_little(simd_level):
    rng = np.random.default_rng(5)
    rows = rng.integers(-9, 9, (50_000, 12)) * (rng.random((50_000, 12)) < 0.0005)
    queries = np.zeros((20, 12))
    index = euclidean_index(rows, algorithm="kd_tree")
    np.testing.assert_array_equal(nearest(index, queries, 5)[1], oracle.nearest(rows, queries, 5)[1])
    usual = work_per_query(euclidean_index(rng.random((50_000, 4))), rng.random((20, 4)))
    assert work_per_query(index, queries) < usual


def test_the_scan_skips_most_panels_of_clustered_rows(simd_level):
    rng = np.random.default_rng(4)
    noise = rng.normal(size=(20_100, 48))
    clustered = noise + 6 * rng.normal(size=(40, 48))[rng.integers(0, 40, len(noise))]
    plain, skipping = (
        work_per_query(euclidean_index(rows[100:], algorithm="brute"), rows[:100])
        for rows in (noise, clustered)
    )
    assert skipping < plain / 3


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("spread", [1e-8, 1e-3, 3])
@pytest.mark.parametrize(
    "centre", [(0.3, 1), (np.pi / 2, 0), (0, np.pi)], ids=["inland", "pole", "date line"]
)
def test_places_are_found_alike_by_the_tree_and_the_scan(dtype, spread, centre, simd_level):
    places = centre + spread * np.random.default_rng(5).uniform(-1, 1, (1530, 2))
    places[:, 1] = (places[:, 1] + np.pi) % (2 * np.pi) - np.pi
    places[:, 0] = np.clip(places[:, 0], -np.pi / 2, np.pi / 2 + 9e-4)
    rows, queries, metric = places[30:].astype(dtype), places[:30], metric_of("haversine", 2)
    expected = oracle.least(pairwise(queries, rows, metric), 6)
    for algorithm in "kd_tree", "brute":
        np.testing.assert_array_equal(nearest(build(rows, metric, algorithm=algorithm), queries, 6), expected)


def test_a_level_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("CKNN_SIMD", "avx1024")
    with pytest.raises(ValueError, match=r"CKNN_SIMD is 'avx1024'.*baseline"):
        build_info()


def test_build_info_names_the_forced_level(simd_level):
    assert build_info()["simd"] == simd_level


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("return_distance", [True, False])
def test_long_lists_after_short_ones_are_not_held_twice(algorithm, return_distance):
    index = euclidean_index(np.zeros((50_000, 2)), algorithm=algorithm)
    queries = np.r_[np.full((3000, 2), 9.0), np.zeros((150, 2))]
    tracemalloc.start()
    try:
        distances, rows, offsets = within(index, queries, 1.0, with_distances=return_distance)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (distances is not None) == return_distance
    assert peak - rows.nbytes - 8 * len(rows) * return_distance < 64e6
    np.testing.assert_array_equal(np.diff(offsets), [0] * 3000 + [50_000] * 150)
    assert (rows.reshape(150, -1) == np.arange(50_000)).all()


@pytest.mark.parametrize("width", [1, 2])
def test_far_queries_cost_little_more_at_other_p_than_at_2(width):
    rng = np.random.default_rng(6)
    rows, queries = rng.random((100_000, width), np.float32), 5 + 10 * rng.random((12, width))
    euclidean, cubic = (
        work_per_query(build(rows, metric_of("minkowski", width, p=p)), queries, 1) for p in (2, 3)
    )
    assert cubic < 2 * euclidean


@pytest.mark.parametrize("name", ["haversine", "cosine"])
def test_repeated_rows_under_a_map_are_measured_once(name, simd_level):
    rng = np.random.default_rng(7)
    metric = metric_of(name, 2)
    rows, queries = rng.integers(1, 4, (30_000, 2)) / 4, rng.integers(1, 6, (12, 2)) / 4
    index = build(rows, metric)
    np.testing.assert_array_equal(
        nearest(index, queries, 5), oracle.least(pairwise(queries, rows, metric), 5)
    )
    assert work_per_query(index, queries) < 2 * work_per_query(build(rng.random(rows.shape), metric), queries)


def test_whole_numbers_get_a_tree_under_a_map():
    rows = np.random.default_rng(8).integers(1, 1000, (3000, 3), np.int32)
    assert build(rows, metric_of("cosine", 3)).algorithm == "kd_tree"


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(("dtype", "unit"), [("f4", 1e20), ("f4", 1e-25), ("f8", 1e200), ("f8", 1e-200)])
def test_the_unit_of_the_rows_costs_nothing(algorithm, dtype, unit, simd_level):
    values = np.random.default_rng(9).random((5012, 3))
    usual, extreme = (
        work_per_query(euclidean_index(scaled[12:], algorithm=algorithm), scaled[:12])
        for scaled in (values.astype(dtype), (values * unit).astype(dtype))
    )
    # Huge float32 rows are held as float64, in 8 lanes where AVX-512 would give them 16.
    has_fewer_lanes = (simd_level, dtype, unit, algorithm) == ("avx512", "f4", 1e20, "kd_tree")
    assert extreme < (1.5 if has_fewer_lanes else 1.2) * usual


@pytest.mark.parametrize(("algorithm", "width"), [("kd_tree", 3), ("brute", 3), ("brute", 8)])
def test_a_query_of_zeros_takes_the_first_rows_without_measuring_all(algorithm, width):
    rng = np.random.default_rng(10)
    rows, metric = rng.normal(size=(5000, width)), metric_of("cosine", width)
    index = build(rows[:4000], metric, algorithm=algorithm).appended(rows[4000:])
    queries, excluded = rows[:9] * (np.arange(9) % 2)[:, None], np.arange(5000) < 3998
    np.testing.assert_array_equal(
        nearest(index, queries, 5), oracle.least(pairwise(queries, rows, metric), 5)
    )
    assert nearest(index, queries, 4, excluded=excluded.view(np.uint8))[1][0].tolist() == [
        3998,
        3999,
        4000,
        4001,
    ]
    assert work_per_query(index, 0 * queries) < work_per_query(index, rows[:9])


@pytest.mark.parametrize("p", [3, 2.5, 2.7])
@pytest.mark.parametrize(("width", "expected"), [(32, "brute"), (7, "kd_tree")])
def test_auto_weighs_what_powers_cost_the_tree(p, width, expected):
    rows = np.random.default_rng(7).random((20_000, width), np.float32)
    assert build(rows, metric_of("minkowski", width, p=p)).algorithm == expected
