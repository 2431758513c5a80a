"""Removed and resting rows, and the filters of a request, in each structure and by each way of searching."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cknn._inputs.sparse import SparseRows
from cknn._search import filtering
from cknn._search.collect import nearest_matrices, radius_graph
from cknn._search.index import RESTING, Index
from cknn._search.query.groups import GroupCodes
from cknn._search.query.request import Request
from cknn._search.storage.store import Settings
from tests.oracle import distance_matrix, least
from tests.searching import build, metric_of, nearest, work_per_query

# The width, p and algorithm that lead to each structure.
KINDS = {
    "tree": (3, 2, "kd_tree"),
    "bytes": (24, 1, "brute"),
    "floats": (3, 2, "brute"),
    "sparse": (400, 2, "auto"),
}


def rows_of(kind, count, rng):
    """Small whole numbers, so that the oracle's sums are exact and ties are common."""
    rows = rng.integers(0, 12, (count, KINDS[kind][0])).astype(float)
    return rows * (rng.random(rows.shape) < 0.01) if kind == "sparse" else rows


def table_of(kind, rows):
    return SparseRows.from_dense(rows) if kind == "sparse" else rows


def expected(distances, allowed, k):
    found, rows = least(np.where(allowed, distances, np.inf), k)
    return found, np.where(found < np.inf, rows, -1)


@pytest.fixture(params=[None, filtering.MASKED, filtering.LISTED, filtering.NARROWED, "mixed"])
def way(request, monkeypatch):
    def choose(self, n_queries, n_allowed, lines_of, may_list=True):
        ways = np.arange(len(n_queries)) % 3 if request.param == "mixed" else [request.param] * len(n_queries)
        return np.array([way if may_list or way != filtering.LISTED else 0 for way in ways])

    if request.param is not None:
        monkeypatch.setattr(filtering.FilteredSearch, "_choose", choose)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("own_queries", [False, True])
def test_filters_combine_in_an_index_with_gaps(kind, own_queries, way, simd_level):
    rng = np.random.default_rng(1)
    width, p, algorithm = KINDS[kind]
    rows, states = rows_of(kind, 330, rng), (rng.random(330) < 0.1).astype(np.uint8) * RESTING
    metric = metric_of("minkowski", width, p)
    index = Index.build(table_of(kind, rows[:300]), metric, Settings(algorithm), 1, states[:300])
    index = index.appended(table_of(kind, rows[300:]), 1, states[300:]).without(np.arange(5, 330, 9))
    live = np.setdiff1d(np.arange(330), np.arange(5, 330, 9))
    queries = rows[live] if own_queries else rows_of(kind, 70, rng)
    given = None if own_queries else table_of(kind, queries)
    distances = distance_matrix(rows, queries, p)
    groups = GroupCodes(rng.choice(6, 330, p=[0.5, 0.2, 0.1, 0.1, 0.09, 0.01]).astype(np.int32), 6)
    same, other = rng.integers(0, 7, (2, len(queries)), dtype=np.int32)
    excluded = (rng.random(330) < 0.5).view(np.uint8)

    for mask, within, outside in np.ndindex(2, 2, 2):
        allowed = np.tile(np.isin(np.arange(330), live) & (states == 0), (len(queries), 1))
        if own_queries:
            allowed[np.arange(len(live)), live] = False
        allowed &= (excluded == 0) | (not mask)
        allowed &= (groups.codes == same[:, None]) | (not within)
        allowed &= (groups.codes != other[:, None]) | (not outside)
        radius = np.array(np.quantile(distances, 0.1))
        requests = [
            Request(k, excluded if mask else None, 2, radius=cap) for k, cap in ((4, None), (None, radius))
        ]
        for request in requests if within or outside else ():
            request.by_group(groups, same if within else None, other if outside else None)

        assert_array_equal(nearest_matrices(index, given, requests[0]), expected(distances, allowed, 4))
        _, found, offsets = radius_graph(index, given, requests[1], False)
        wanted = expected(distances, allowed & (distances <= radius), 330)[1]
        assert_array_equal(found, wanted[wanted >= 0])
        assert_array_equal(np.diff(offsets), (wanted >= 0).sum(axis=1))


@pytest.mark.parametrize("kind", KINDS)
def test_rows_keep_their_numbers_through_appends_and_removals(kind, simd_level):
    rng = np.random.default_rng(2)
    width, p, algorithm = KINDS[kind]
    rows, queries = rows_of(kind, 200, rng), rows_of(kind, 20, rng)
    index = build(table_of(kind, rows), metric_of("minkowski", width, p), algorithm=algorithm)
    is_live, is_resting = np.ones(200, bool), np.zeros(200, bool)
    for _ in range(40):
        if rng.random() < 0.5:
            more = rows_of(kind, rng.choice([1, 7, 90]), rng)
            rests = rng.random(len(more)) < rng.choice([0, 0.3, 1])
            index = index.appended(table_of(kind, more), 1, rests.view(np.uint8))
            rows, is_resting = np.vstack((rows, more)), np.append(is_resting, rests)
            is_live = np.append(is_live, np.ones(len(more), bool))
        else:
            share = rng.choice([0.02, 0.2, 0.6]) if rng.random() < 0.9 else 1.0 * ~is_resting
            gone = np.flatnonzero(is_live & (rng.random(len(rows)) < share))
            index, is_live[gone] = index.without(gone), False
        held = index.rows()
        assert_array_equal(held.toarray() if index.is_sparse else held, rows[is_live])
        wanted = expected(distance_matrix(rows, queries, p), is_live & ~is_resting, 3)
        assert_array_equal(nearest(index, table_of(kind, queries), 3), wanted)
        assert sum(len(segment.numbers) for segment in index.segments) <= index.n_searched * 4 / 3


def test_resting_rows_cost_a_search_nothing():
    rng = np.random.default_rng(3)
    rows, metric = rng.random((20_000, 3)), metric_of("euclidean", 3)
    rests = rows[:, 0] < 0.9
    index = Index.build(rows, metric, Settings(), 1, rests.view(np.uint8))
    assert work_per_query(index, rows[:200]) == work_per_query(build(rows[~rests], metric), rows[:200])
