"""scikit-learn's trees and SciPy's, against the whole matrix of distances."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.spatial
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from cknn import spatial
from cknn._search.tree.balls import balls_of
from cknn.distances import pairwise

RNG = np.random.default_rng(0)
X, QUERIES = np.split(RNG.random((560, 3)), [500])
CLOUDS = {
    "doubles": RNG.random((3000, 3)),
    "floats": RNG.random((3000, 2), np.float32),
    "grid with copies": RNG.integers(0, 4, (3000, 2)),
    "four columns": RNG.integers(0, 12, (3000, 4)) / 10,
    "far from the origin": RNG.integers(0, 99, (3000, 2)) / 100 + 6.6e6,
    "tiny": RNG.random((3000, 2), np.float32) * np.float32(1e-25),
    "huge": RNG.random((3000, 2), np.float32) * np.float32(3e38),
    "squares overflow": RNG.random((3000, 2)) * 1e200,
    "wide": RNG.random((300, 60)),
}


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_balls_hold_exactly_the_rows_within_radii_that_rows_lie_on(simd_level, cloud, p):
    rows = CLOUDS[cloud]
    queries = np.vstack((rows[:20], rows[20:36] * 0.999, rows[36:40].astype(float) * 9))
    distances = pairwise(queries, rows, "minkowski", p=p)
    on_a_row = np.sort(distances)[np.arange(40), np.geomspace(1, len(rows), 40).astype(int) - 1]
    tree = spatial.KDTree(rows)
    for radii in (on_a_row, np.nextafter(on_a_row, -1), np.inf):
        is_within = distances <= np.reshape(radii, (-1, 1))
        expected = [np.flatnonzero(line).tolist() for line in is_within]
        assert tree.query_ball_point(queries, radii, p).tolist() == expected
        assert_array_equal(
            tree.query_ball_point(queries, radii, p, return_length=True), is_within.sum(axis=1)
        )


def test_those_clouds_try_both_ways_of_finding_balls():
    assert balls_of(spatial.KDTree(CLOUDS["doubles"])._index(2).segments)
    assert not balls_of(spatial.KDTree(CLOUDS["wide"])._index(2).segments)


@pytest.mark.parametrize(("cloud", "r"), [("doubles", 0.05), ("grid with copies", 0), ("wide", 2.7)])
def test_pairs_are_scipys(cloud, r):
    ours, theirs = spatial.KDTree(CLOUDS[cloud][:1500]), scipy.spatial.KDTree(CLOUDS[cloud][:1500])
    expected = theirs.query_pairs(r)
    assert ours.query_pairs(r) == expected != set()
    assert_array_equal(ours.query_pairs(r, output_type="ndarray"), sorted(expected))


@pytest.mark.parametrize("k", [1, 3, [1], [4, 2], 502, [1, 600]])
@pytest.mark.parametrize("bound", [np.inf, 0.1, 0])
@pytest.mark.parametrize("shape", [(3,), (60, 3), (5, 4, 3), (0, 3)])
def test_query_has_scipys_shapes_and_padding(k, bound, shape):
    queries = QUERIES.ravel()[: np.prod(shape)].reshape(shape)
    found = spatial.cKDTree(X).query(queries, k, distance_upper_bound=bound)
    expected = scipy.spatial.cKDTree(X).query(queries, k, distance_upper_bound=bound)
    assert list(map(type, found)) == list(map(type, expected))
    assert_allclose(found[0], expected[0], strict=True)
    assert_array_equal(found[1], expected[1], strict=True)


def test_the_upper_bound_is_not_reached():
    assert spatial.KDTree([[0], [2]]).query([0], 2, distance_upper_bound=2)[1].tolist() == [0, 2]


@pytest.mark.parametrize("sizes", [(500, 60), (0, 60), (500, 0)])
def test_methods_of_two_trees_are_scipys_and_survive_pickling(sizes):
    ours = pickle.loads(pickle.dumps([spatial.KDTree(X[: sizes[0]]), spatial.KDTree(QUERIES[: sizes[1]])]))
    theirs = scipy.spatial.KDTree(X[: sizes[0]]), scipy.spatial.KDTree(QUERIES[: sizes[1]])
    for name in ("data", "n", "m", "mins", "maxes"):
        assert_array_equal(getattr(ours[0], name), getattr(theirs[0], name))
    assert_array_equal(ours[0].query(QUERIES, 2)[1], theirs[0].query(QUERIES, 2)[1])
    assert ours[0].query_ball_tree(ours[1], 0.3, 1) == theirs[0].query_ball_tree(theirs[1], 0.3, 1)
    for cumulative in (True, False):
        counts = (a.count_neighbors(b, [0.1, 0.5], cumulative=cumulative) for a, b in (ours, theirs))
        assert_array_equal(*counts)
    assert_allclose(*(a.sparse_distance_matrix(b, 0.2).toarray() for a, b in (ours, theirs)))


def test_a_count_stores_no_neighbours():
    rows = RNG.random((100_000, 2))
    tree = spatial.KDTree(rows)
    tracemalloc.start()
    counts = tree.query_ball_point(rows[:100], 2, return_length=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts == len(rows)).all()
    assert peak < len(rows)


def test_what_scipys_tree_cannot_do_here_is_refused():
    tree = spatial.KDTree(X)
    with pytest.raises(ValueError, match="boxsize"):
        spatial.KDTree(X, boxsize=1)
    with pytest.raises(ValueError, match="vectors of length 3"):
        tree.query([1, 2])
    with pytest.raises(ValueError, match=r"NaN.*row 1"):
        tree.query_ball_point([[0, 0, 0], [0, np.nan, 0]], 1)
    with pytest.raises(MemoryError, match="smaller radius"):
        spatial.KDTree(RNG.random((600_000, 1))).query_pairs(2)


@pytest.mark.parametrize("options", [{}, {"p": 1}, {"metric": "seuclidean", "V": [1, 2, 3]}])
@pytest.mark.parametrize("kind", [cknn.KDTree, cknn.BallTree])
def test_scikit_learns_trees(kind, options):
    ours, theirs = pickle.loads(pickle.dumps(kind(X, **options))), sklearn.neighbors.BallTree(X, **options)
    radii = np.linspace(0, 0.5, len(QUERIES))
    assert_array_equal(ours.data, X)
    assert_allclose(ours.query(QUERIES, 4), theirs.query(QUERIES, 4))
    assert ours.query(QUERIES.reshape(6, 10, 3), 2, return_distance=False).shape == (6, 10, 2)
    assert_array_equal(*(tree.query_radius(QUERIES, radii, count_only=True) for tree in (ours, theirs)))
    assert_array_equal(*(tree.two_point_correlation(QUERIES, radii[::9]) for tree in (ours, theirs)))
    found, expected = (tree.query_radius(QUERIES, radii, True, sort_results=True) for tree in (ours, theirs))
    assert_allclose([*map(np.concatenate, found)], [*map(np.concatenate, expected)])
    with pytest.raises(NotImplementedError, match="scikit-learn"):
        ours.kernel_density(QUERIES, 1)


def test_a_tree_takes_frames_and_stands_for_its_rows():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abc"))
    tree = cknn.KDTree(frame)
    assert_array_equal(tree.query(frame, 2), tree.query(X, 2))
    assert_array_equal(cknn.NearestNeighbors().fit(tree).kneighbors(frame, 2), tree.query(X, 2))
    with pytest.raises(ValueError, match="same order"):
        tree.query(frame[list("cba")])
