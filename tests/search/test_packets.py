"""Many queries close together, which the tree searches in packets."""

import numpy as np
import oracle
import pytest
from hard_data import KINDS, rows_and_queries
from searching import build, metric_of, nearest, work_per_query

from cknn._search.plain_scan.pairwise import pairwise
from cknn._search.query.request import Request


def assert_exact(rows, queries, metric, ks, **settings):
    index = build(rows, metric, algorithm="kd_tree", **settings)
    distances, order = oracle.least(pairwise(queries, rows, metric), max(ks))
    for k in ks:
        np.testing.assert_array_equal(nearest(index, queries, k), (distances[:, :k], order[:, :k]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "width", "dtype", "options"),
    [
        ("minkowski", 2, "f4", {}),
        ("minkowski", 3, "f8", {}),
        ("minkowski", 5, "f8", {"weights": [1, 0, 1e4, 0.3, 7]}),
        ("minkowski", 1, "f8", {"p": 1}),
        ("minkowski", 4, "f4", {"p": np.inf}),
        ("sqeuclidean", 2, "f8", {}),
        ("cosine", 3, "f8", {}),
    ],
)
def test_packets_sort_the_distances_of_record(kind, name, width, dtype, options, simd_level):
    rows, queries = rows_and_queries(kind, width, 500, 301, width, dtype)
    assert_exact(rows, queries, metric_of(name, width, **options), [1, 3, 4, 20, 67], leaf_size=32)


@pytest.mark.parametrize("kind", ["normal", "ties", "duplicates", "one_common_row"])
def test_packets_honour_filters_ceilings_and_earlier_segments(kind, simd_level):
    rows, _ = rows_and_queries(kind, 0, 700, 1, 2, "f8")
    metric, rng = metric_of("minkowski", 2), np.random.default_rng(0)
    index = build(rows[:540], metric).appended(rows[540:])
    assert len(index.segments) == 2
    excluded, radius = rng.random(700) < 0.6, rng.choice([0, 0.2, 1, np.inf], 700)
    matrix = pairwise(rows, rows, metric)
    matrix[np.eye(700, dtype=bool) | excluded | (matrix > radius[:, None])] = np.inf
    distances, order = oracle.least(matrix, 6)
    found = nearest(index, None, 6, excluded=excluded.view(np.uint8), radius=radius)
    np.testing.assert_array_equal(found, (distances, np.where(distances < np.inf, order, -1)))


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize("separation", [0, 1e2, 1e4, 1e6, 1e8])
def test_rows_that_a_packet_s_floats_put_in_the_wrong_order_are_found(p, separation, simd_level):
    """Each query has a ring of nearly tied rows, and lies far from the origin of its packet."""
    rng = np.random.default_rng(1)
    queries = rng.random((16, 2)) * (separation + 30)
    rings = rng.normal(size=(16, 12, 2))
    rings /= np.linalg.norm(rings, p, axis=2, keepdims=True)
    rings *= 1 + rng.random((16, 12, 1)) * np.geomspace(1e-9, 1e-1, 16)[:, None, None]
    rows = rng.permutation((queries[:, None] + rings).reshape(-1, 2))
    assert_exact(rows, queries, metric_of("minkowski", 2, p=p), [1, 2, 3, 7])


@pytest.mark.parametrize("scale", [1e-320, 1e-200, 1e-20, 1e17, 1e200, 1.7e308])
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("with_ordinary_rows", [False, True])
def test_packets_neither_overflow_nor_underflow(scale, p, with_ordinary_rows, simd_level):
    values = np.random.default_rng(2).uniform(-1, 1, (560, 2))
    values[100 * with_ordinary_rows :] *= scale
    assert_exact(values[:300], values[300:], metric_of("minkowski", 2, p=p), [1, 5])


def test_queries_in_leaf_order_share_their_work():
    rng = np.random.default_rng(3)
    index, queries = build(rng.random((50_000, 2)), metric_of("minkowski", 2)), rng.random((50_000, 2))
    order = index.segments[0].order(queries, lambda work, tasks: list(map(work, tasks)))
    ordered = index.search_chunk(queries[order], Request(1), lambda lists: None) / len(queries)
    assert ordered < 0.6 * work_per_query(index, queries, 1)


@pytest.mark.parametrize("kind", ["normal", "ties", "duplicates"])
@pytest.mark.parametrize("name", ["minkowski", "cosine"])
def test_a_tree_s_own_rows_each_leave_themselves_out(kind, name, simd_level):
    rows, metric = rows_and_queries(kind, 0, 900, 1, 3, "f8")[0], metric_of(name, 3)
    matrix = pairwise(rows, rows, metric)
    np.fill_diagonal(matrix, np.inf)
    np.testing.assert_array_equal(nearest(build(rows, metric), None, 20, threads=2), oracle.least(matrix, 20))


def test_repeated_queries_share_an_answer_only_if_they_ask_the_same(simd_level):
    rng, metric = np.random.default_rng(4), metric_of("minkowski", 2)
    rows, queries = rng.integers(0, 30, (600, 2)), rng.integers(0, 3, (400, 2))
    index, matrix = build(rows, metric), pairwise(queries, rows, metric)
    radius = rng.choice([1.0, np.inf], 400)
    distances, order = oracle.least(np.where(matrix <= radius[:, None], matrix, np.inf), 9)
    np.testing.assert_array_equal(
        nearest(index, queries, 9, radius=radius), (distances, np.where(distances < np.inf, order, -1))
    )
    skip = np.where(np.arange(400) % 3 == 1, matrix.argmin(axis=1), -1)
    others = np.where(np.arange(600) == skip[:, None], np.inf, matrix)
    np.testing.assert_array_equal(nearest(index, queries, 9, skip=skip), oracle.least(others, 9))
    assert work_per_query(index, queries) < work_per_query(index, queries + rng.random((400, 2))) / 2
