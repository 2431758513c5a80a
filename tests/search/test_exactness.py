"""Every search must give, to the bit, the stable sort of the full matrix of distances of record."""

import numpy as np
import oracle
import pytest
from hard_data import KINDS, rows_and_queries
from hypothesis import given, settings
from hypothesis import strategies as st
from searching import build, metric_of, nearest, within

from cknn._search.plain_scan.pairwise import pairwise
from cknn._search.simd.levels import available_levels

ALGORITHMS = ["kd_tree", "brute", "auto"]
POWERS = [2, 1, np.inf, 3, 2.5, 1.5, 3.5, 4, 5, 0.5, 1.3, 11]


def make_metric(name, width, weighted, seed):
    weights = None
    if weighted and name != "cosine":
        weights = np.random.default_rng(seed).choice([0, 0.3, 1, 7, 1e4], width)
        weights[0] = 1
    if isinstance(name, str):
        return metric_of(name, width, weights=weights)
    return metric_of("minkowski", width, p=name, weights=weights)


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0], expected[0])


problems = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 10**6),
        "n_rows": st.sampled_from([1, 5, 33, 127, 129, 700, 2500, 4500]),
        "n_queries": st.sampled_from([1, 2, 13, 37]),
        "width": st.sampled_from([1, 2, 3, 4, 7, 8, 9, 17, 35, 70, 101]),
        "dtype": st.sampled_from(["float32", "float64"]),
    }
)
metric_names = st.sampled_from([2, 2, 2, 2, 1, 1, *POWERS, "sqeuclidean", "cosine", "hamming"])
neighbour_counts = st.sampled_from([1, 2, 5, 17, 60, 400])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=30)
@given(problems, metric_names, st.booleans(), neighbour_counts, st.sampled_from([None, 1, 50, 10**6]))
def test_every_search_sorts_the_distances_of_record(kind, problem, name, weighted, k, leaf_size):
    rows, queries = rows_and_queries(kind, **problem)
    metric = make_metric(name, rows.shape[1], weighted, problem["seed"])
    k = min(k, len(rows))
    expected = oracle.least(pairwise(queries, rows, metric), k)
    for level in available_levels():
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CKNN_SIMD", level)
            metric = make_metric(name, rows.shape[1], weighted, problem["seed"])
            for algorithm in ALGORITHMS:
                index = build(rows, metric, algorithm=algorithm, leaf_size=leaf_size, threads=2)
                assert_same(nearest(index, queries, k), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("p", POWERS[:-1])
@pytest.mark.parametrize("weighted", [False, True])
def test_distances_of_record_agree_with_numpy(kind, p, weighted):
    rows, queries = rows_and_queries(kind, 0, 60, 20, 19, "float64")
    metric = make_metric(p, 19, weighted, 0)
    expected = oracle.distance_matrix(rows, queries, p, metric.weights)
    np.testing.assert_allclose(pairwise(queries, rows, metric), expected, rtol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_threads_and_batches_change_nothing(kind, algorithm, simd_level):
    rows, queries = rows_and_queries(kind, 1, 12_000, 300, 12, "float64")
    metric = metric_of("minkowski", 12)
    expected = oracle.least(pairwise(queries[:40], rows, metric), 7)
    one, many = (build(rows, metric, algorithm=algorithm, threads=threads) for threads in (1, 3))
    whole = nearest(many, queries, 7, threads=3)
    assert_same([array[:40] for array in whole], expected)
    pieces = [nearest(one, piece, 7) for piece in np.split(queries, [1, 3, 40])]
    assert_same([np.concatenate(arrays) for arrays in zip(*pieces, strict=True)], whole)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("p", [*POWERS, 200, 0.05])
@pytest.mark.parametrize(
    ("dtype", "exponent"), [("f8", -1000), ("f8", 1000), ("f8", -530), ("f4", -135), ("f4", 120)]
)
def test_scale_neither_overflows_nor_underflows(algorithm, p, dtype, exponent, simd_level):
    rng = np.random.default_rng(2)
    width = 2 if p < 0.1 else 9
    rows, queries = (rng.integers(-100, 100, (count, width)).astype(float) for count in (300, 9))
    metric = metric_of("minkowski", width, p=p)
    scale = 2.0 ** (exponent - 30 * (p < 0.1 and exponent == 1000))
    scaled = (rows * scale).astype(dtype)
    found = nearest(build(scaled, metric, algorithm=algorithm), queries * scale, 4)
    assert_same(found, oracle.least(pairwise(queries * scale, scaled, metric), 4))
    np.testing.assert_allclose(
        found[0] / scale, oracle.nearest(rows / 100, queries / 100, 4, p)[0] * 100, rtol=1e-11
    )


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("p", [2, 1, np.inf, 3, 2.5, 2.3])
@pytest.mark.parametrize("weights", [None, [1e-300] * 8, [1e300, 0] * 4])
def test_values_at_the_ends_of_the_range(algorithm, p, weights, simd_level):
    rng = np.random.default_rng(3)
    values = rng.choice([-1.7e308, -1e300, -1, 0, 5e-324, 1e-200, 1, 3e38, 1.7e308], (220, 8))
    rows, queries = values[:200], values[190:]
    metric = metric_of("minkowski", 8, p=p, weights=weights)
    expected = oracle.least(pairwise(queries, rows, metric), 5)
    assert not np.isnan(expected[0]).any()
    assert_same(nearest(build(rows, metric, algorithm=algorithm), queries, 5), expected)


@pytest.mark.parametrize(
    ("p", "row", "expected"),
    [(3, [4, 0], 4), (0.5, [0, 3], 3), (200, [100, 0], 100), (200, [0.001, 0], 0.001)],
)
def test_a_gap_in_one_column_is_the_distance(p, row, expected):
    assert pairwise(np.zeros((1, 2)), np.array([row]), metric_of("minkowski", 2, p=p)) == expected


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(problems, metric_names, st.sampled_from(ALGORITHMS[:2]), neighbour_counts)
def test_radius_exclusion_and_ties_follow_the_same_order(kind, simd_level, problem, name, algorithm, k):
    rows, queries = rows_and_queries(kind, **problem)
    metric = make_metric(name, rows.shape[1], False, 0)
    index = build(rows, metric, algorithm=algorithm)
    distances, order = oracle.least(pairwise(queries, rows, metric), len(rows))
    k = min(k, len(rows))
    radius = distances[:, k - 1].copy()

    found_distances, found_rows, offsets = within(index, queries, radius, threads=2)
    inside = distances <= radius[:, None]
    np.testing.assert_array_equal(np.diff(offsets), inside.sum(axis=1))
    assert_same((found_distances, found_rows), (distances[inside], order[inside]))

    def first_of(wanted, count):
        places = np.argsort(~wanted, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(np.where(wanted, order, -1), places, axis=1)

    excluded = (np.random.default_rng(0).random(len(rows)) < 0.7).astype(np.uint8)
    skip = order[:, 0].copy()
    wanted = (excluded[order] == 0) & (order != skip[:, None])
    np.testing.assert_array_equal(
        nearest(index, queries, k, skip=skip, excluded=excluded)[1], first_of(wanted, k)
    )

    last = order[:, k - 1].copy()
    wanted = (distances == radius[:, None]) & (order > last[:, None])
    np.testing.assert_array_equal(
        nearest(index, queries, k, radius=radius, after_row=last)[1], first_of(wanted, k)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("algorithm", "width"), [("kd_tree", 3), ("brute", 20), ("auto", 9)])
def test_an_appended_index_equals_one_built_at_once(kind, algorithm, width, simd_level):
    rows, queries = rows_and_queries(kind, 4, 6000, 30, width, "float64")
    rows[:500] = rows[:500].astype(np.float32)
    metric = metric_of("minkowski", width)
    first, *rest = np.split(rows, [500, 501, 4600, 5500, 5800, 5950, 5990])
    index = build(first.astype(np.float32), metric, algorithm=algorithm)
    for piece in rest:
        index = index.appended(piece)
    np.testing.assert_array_equal(index.rows(), rows)
    assert_same(nearest(index, queries, 9), oracle.least(pairwise(queries, rows, metric), 9))
    to_others = pairwise(rows[-40:], rows, metric)
    to_others[np.arange(40), np.arange(-40, 0)] = np.inf
    assert_same([array[-40:] for array in nearest(index, None, 3, threads=2)], oracle.least(to_others, 3))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("exponent", [-1070, 1021])
def test_hamming_weights_have_no_unit(algorithm, exponent, simd_level):
    rows = np.random.default_rng(6).integers(0, 3, (320, 4)).astype(float)
    weights = np.array([4.0, 5, 6, 7])
    expected = oracle.least((rows[:20, None] != rows[20:]) @ weights / weights.sum(), 60)
    metric = metric_of("hamming", 4, weights=np.ldexp(weights, exponent))
    assert_same(nearest(build(rows[20:], metric, algorithm=algorithm), rows[:20], 60), expected)
