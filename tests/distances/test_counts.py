"""The distances that count columns, on rows that are held as bits."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import least
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from cknn import KNeighborsClassifier, NearestNeighbors
from cknn.distances import pairwise

NAMES = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


def bits(n_rows, width, seed=0):
    """Of every density, with some rows of all zeros and of all ones."""
    rng = np.random.default_rng(seed)
    return rng.random((n_rows, width)) < rng.uniform(-0.05, 1.05, (n_rows, 1))


def by_scipy(queries, X, name):
    return np.nan_to_num(cdist(queries, X, name))  # It leaves 0 / 0 for two rows of zeros.


@pytest.mark.parametrize("width", [1, 6, 31, 32, 64, 300])
@pytest.mark.parametrize("name", NAMES)
def test_a_search_gives_the_least_of_scipys_distances(name, width, simd_level):
    X, queries = bits(1700, width), bits(40, width, 1)
    matrix = pairwise(queries, X, name)
    assert_allclose(matrix, by_scipy(queries, X, name), rtol=1e-15)
    model = NearestNeighbors(metric=name, algorithm="brute").fit(X[:1500]).partial_fit(X[1500:])
    for k in 1, 7, 600:
        assert_array_equal(model.kneighbors(queries, k), least(matrix, k))
    radii = np.sort(matrix)[:, 20]
    for line, radius, found in zip(matrix, radii, model.radius_neighbors(queries, radii)[1], strict=True):
        assert_array_equal(np.sort(found), np.flatnonzero(line <= radius))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_rows_come_back_from_their_bits(dtype, order):
    X = bits(600, 70)
    matrix = by_scipy(X, X, "hamming") + np.diag(np.full(len(X), np.inf))
    model = NearestNeighbors(metric="hamming", algorithm="brute").fit(X.astype(dtype, order))
    for each in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(each.kneighbors(), least(matrix, 5))


def test_hamming_tells_other_values_from_one(simd_level):
    X = bits(900, 40).astype(float)
    queries = np.random.default_rng(0).choice([0, 1, 2, 0.5], (30, 40), p=[0.4, 0.4, 0.1, 0.1])
    queries[0] = 3
    model = NearestNeighbors(metric="hamming", algorithm="brute").fit(X)
    assert_array_equal(model.kneighbors(queries), least(cdist(queries, X, "hamming"), 5))
    X[-1] = queries[1]
    for each in model.partial_fit(X[-1:]), NearestNeighbors(metric="hamming").fit(X):
        assert each.kneighbors(queries[1:2])[0][0, 0] == 0


@pytest.mark.filterwarnings("ignore:Data was converted")
def test_any_value_but_zero_is_true():
    X = bits(200, 20)
    values = X * np.random.default_rng(0).choice([-3, 0.25, 256, 1e-300], X.shape)
    found = NearestNeighbors(metric="jaccard").fit(values).kneighbors(values)
    assert_array_equal(found, least(pairwise(X, X, "jaccard"), 5))


def test_ties_and_weightless_rows_are_voted_on_as_from_the_whole_matrix():
    X, queries, rng = bits(1200, 9), bits(50, 9, 1), np.random.default_rng(0)
    y, weights = rng.integers(0, 3, len(X)), rng.integers(0, 2, len(X))
    on_bits = KNeighborsClassifier(metric="jaccard", include_ties=True).fit(X, y, weights)
    on_matrix = KNeighborsClassifier(metric="precomputed", include_ties=True)
    on_matrix.fit(pairwise(X, X, "jaccard"), y, weights)
    assert_array_equal(
        on_bits.predict_proba(queries), on_matrix.predict_proba(pairwise(queries, X, "jaccard"))
    )


@pytest.mark.parametrize("name", ["hamming", "jaccard"])
def test_a_model_takes_about_a_bit_for_each_cell(name):
    X = bits(8192, 512)
    NearestNeighbors(metric=name).fit(X[:2000])  # loads the kernels
    tracemalloc.start()
    model = NearestNeighbors(metric=name).fit(X)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert model.n_samples_fit_ == len(X)
    assert X.size < 8 * held < 1.2 * X.size


@pytest.mark.filterwarnings("ignore:Data was converted")
@pytest.mark.parametrize("values", [[1], [1, 2, -0.3], [1, 1e-30, -1e20]], ids=str)
@pytest.mark.parametrize("name", [*NAMES, "inner_product", "canberra", "braycurtis"])
def test_sparse_rows_give_the_dense_bits(name, values, simd_level):
    rng = np.random.default_rng(0)
    is_stored = rng.random((4330, 301)) < np.r_[0.3, 0.2, np.full(299, 0.007)]
    X, queries = np.split(is_stored * rng.choice(values, is_stored.shape), [4310])
    queries[0], queries[1, 0] = 0, 2
    matrix = pairwise(queries, X, name)
    assert_array_equal(pairwise(csr_array(queries), csr_array(X[:99]), name), matrix[:, :99])
    model = NearestNeighbors(metric=name).fit(csr_array(X[:4200])).partial_fit(csr_array(X[4200:]))
    for k in 3, 200:
        assert_array_equal(model.kneighbors(csr_array(queries), k), least(matrix, k))
    radii = np.sort(matrix)[:, 20]
    for line, radius, found in zip(matrix, radii, model.radius_neighbors(queries, radii)[1], strict=True):
        assert_array_equal(np.sort(found), np.flatnonzero(line <= radius))
