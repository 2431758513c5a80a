"""Sparse rows must give the dense result, to the bit."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from searching import build, metric_of, nearest, within, work_per_query

from cknn._inputs.sparse import SparseRows
from cknn._search.index import Index
from cknn._search.plain_scan.pairwise import pairwise
from cknn._search.sparse_scan.build import build_sparse_segment
from cknn._search.storage.store import Builder, Settings

METRICS = [2, 1, np.inf, 3, 2.5, 1.3, 0.5, 0.05, 11, 300, "sqeuclidean", "cosine"]


def with_a_column_of_years(rng, values):
    values = rng.random(values.shape) * (values != 0)
    values[:, 1] = rng.integers(2000, 2020, len(values))
    return values


KINDS = {
    "unit": lambda rng, values: values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9),
    "ones": lambda rng, values: (values != 0) * 1.0,
    "counts": lambda rng, values: np.ceil(values**-2, where=values != 0, out=values.copy()),
    "signed": lambda rng, values: values * rng.choice([-1, 1], values.shape),
    "cancelling": lambda rng, values: (values != 0) * rng.choice([-1.0, 1], values.shape),
    "near copies": lambda rng, values: (
        values[rng.integers(0, 9, len(values))] * (1 + 1e-7 * rng.random(values.shape))
    ),
    "row scales": lambda rng, values: values * 10.0 ** rng.integers(-25, 25, (len(values), 1)),
    "cell scales": lambda rng, values: values * 10.0 ** rng.integers(-300, 300, values.shape),
    "huge": lambda rng, values: values * 1e140,
    "years": with_a_column_of_years,
}


@np.errstate(all="ignore")
def text_like(kind, seed, n_rows, width, length):
    """A few columns are common and most are rare, so some rows are empty and many share no column."""
    rng = np.random.default_rng(seed)
    shares = 1 / rng.permutation(np.arange(1, width + 1))
    is_stored = rng.random((n_rows + 12, width)) < shares * length / shares.sum()
    values = KINDS[kind](rng, rng.uniform(0.1, 1, is_stored.shape) * is_stored)
    values[-1], values[-2] = 0, values[0]
    values[-3] *= 1e4
    return values[:n_rows], values[n_rows:]


def any_metric(name, width, seed, weighted=False):
    weights = None
    if weighted and name != "cosine":
        weights = np.r_[1, np.random.default_rng(seed).choice([0, 0.3, 1, 1e4], width - 1)]
    return (
        metric_of(name, width, weights=weights)
        if isinstance(name, str)
        else metric_of("p", width, name, weights)
    )


def sparse_index(rows, metric):
    """Sparse even where `Index.build` would make the rows dense."""
    return Index((build_sparse_segment(Builder(metric, 2), SparseRows.from_dense(rows)),), Settings())


problems = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 10**6),
        "n_rows": st.sampled_from([1, 9, 127, 129, 700, 1500]),
        "width": st.sampled_from([2, 7, 8, 21, 64, 203]),
        "length": st.sampled_from([0.3, 2, 6, 40]),
    }
)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(problems, st.sampled_from([2, 1, "cosine", *METRICS]), st.booleans(), st.sampled_from([1, 3, 17, 200]))
def test_every_search_gives_the_dense_result(kind, simd_level, problem, name, weighted, k):
    rows, queries = text_like(kind, **problem)
    metric, k = any_metric(name, rows.shape[1], problem["seed"], weighted), min(k, len(rows))
    matrix, sparse_queries = pairwise(queries, rows, metric), SparseRows.from_dense(queries)
    assert_array_equal(pairwise(sparse_queries, rows, metric), matrix)
    distances, order = oracle.least(matrix, len(rows))
    index = sparse_index(rows, metric)
    assert_array_equal(nearest(index, sparse_queries, k), (distances[:, :k], order[:, :k]))

    radius, last = distances[:, k - 1].copy(), order[:, k - 1].copy()
    assert_array_equal(within(index, queries, radius)[1], order[distances <= radius[:, None]])

    def first_of(wanted):
        places = np.argsort(~wanted, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(np.where(wanted, order, -1), places, axis=1)

    excluded, skip = (np.arange(len(rows)) % 3 > 0).astype(np.uint8), order[:, 0].copy()
    found = nearest(index, sparse_queries, k, skip=skip, excluded=excluded)[1]
    assert_array_equal(found, first_of((excluded[order] == 0) & (order != skip[:, None])))
    found = nearest(index, sparse_queries, k, radius=radius, after_row=last)[1]
    assert_array_equal(found, first_of((distances == radius[:, None]) & (order > last[:, None])))


@pytest.mark.parametrize("name", [2, 1, np.inf, 3, "cosine"])
@pytest.mark.parametrize("kind", ["unit", "signed"])
def test_many_tiles_threads_and_appended_rows_change_nothing(name, kind, simd_level):
    rows, queries = text_like(kind, 0, 20_000, 300, 15)
    metric = any_metric(name, 300, 0)
    expected = oracle.least(pairwise(queries, rows, metric), 7)
    assert_array_equal(nearest(sparse_index(rows, metric), queries, 7, threads=2), expected)
    index = sparse_index(rows[:15_000], metric)
    for number, piece in enumerate(np.split(rows[15_000:], [1, 4000, 4900])):
        index = index.appended(piece if number % 2 else SparseRows.from_dense(piece))
    assert_array_equal(index.rows(14_000, 19_950).toarray(), rows[14_000:19_950])
    assert_array_equal(nearest(index, queries, 7), expected)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(2, "unit"), (2, "years"), (1, "counts"), (3, "unit"), (np.inf, "ones"), ("cosine", "signed")],
)
def test_the_filter_spares_most_rows(name, kind, simd_level):
    rows, queries = text_like(kind, 1, 20_000, 500, 8)
    index = sparse_index(rows, any_metric(name, 500, 0))
    assert work_per_query(index, SparseRows.from_dense(queries[:8])) < 3 * len(rows)  # A row costs over 16.


def test_a_cosine_query_that_overlaps_too_few_rows_gets_the_first_of_the_rest(simd_level):
    rows = np.pad(text_like("unit", 2, 30_000, 300, 5)[0], [(0, 0), (0, 2)])
    rows[[9, 25_000], 300] = 1
    queries = SparseRows.from_dense(np.eye(3, 302, 300))
    index = build(SparseRows.from_dense(rows), metric_of("cosine", 302))
    distances, found = nearest(index, queries, 4)
    assert [sorted(found[0, :2]), *found[0, 2:], *found[1:].tolist()] == [
        [9, 25_000],
        0,
        1,
        *[[0, 1, 2, 3]] * 2,
    ]
    assert (distances[:, 2:] == 1).all()
    assert work_per_query(index, queries) < 2 * len(rows)
