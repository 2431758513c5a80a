"""No filter changes a bit: on awkward tables, every search gives the least of `pairwise`'s distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import least

from cknn import NearestNeighbors
from cknn.distances import pairwise

NAMES = [
    "braycurtis",
    "canberra",
    "correlation",
    "gower",
    "inner_product",
    "mahalanobis",
    "nan_euclidean",
    "seuclidean",
]
N_ROWS, N_QUERIES = 1300, 24


def with_outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.random(shape[0]) < 0.02] *= 1e12
    rows[rng.random(shape) < 0.003] = 1e40
    return rows


TABLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "float32": lambda rng, shape: rng.lognormal(size=shape).astype(np.float32),
    "ties": lambda rng, shape: rng.integers(0, 3, shape).astype(np.uint8),
    "far from the origin": lambda rng, shape: 1e9 + rng.normal(size=shape),
    "two tight clusters": lambda rng, shape: rng.choice([-1, 1], (shape[0], 1)) + 1e-7 * rng.random(shape),
    "columns of all sizes": lambda rng, shape: rng.normal(size=shape) * np.logspace(-30, 30, shape[1]),
    "rows of any size": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-60, 60, (shape[0], 1)),
    "growing": lambda rng, shape: rng.normal(size=shape) * np.logspace(0, 3, shape[0])[:, np.newaxis],
    "outliers": with_outliers,
    "huge": lambda rng, shape: rng.uniform(-1, 1, shape) * 1.7e308,
    "subnormal": lambda rng, shape: rng.integers(-99, 99, shape) * 5e-324,
}


def make_case(name, kind, width):
    rng = np.random.default_rng(width)
    rows = TABLES[kind](rng, (N_ROWS + N_QUERIES, width))
    if name in ("gower", "nan_euclidean"):
        rows = np.where(rng.random(rows.shape) < 0.3, np.float32("nan"), rows)
    params = {}
    if name == "mahalanobis":
        mixed = rng.normal(size=(width, max(width - 2, 1)))
        params = {"V": mixed @ mixed.T}
    elif name == "gower":
        params = {"ranges": np.fmin(np.nanmax(np.abs(rows), axis=0).astype(float), 1e300)}
    elif name == "seuclidean":
        params = {"V": rng.lognormal(size=width)}
    is_query = np.arange(len(rows)) % (len(rows) // N_QUERIES) == 0
    return rows[~is_query], np.vstack([rows[is_query], rows[1:4]]), params


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("name", NAMES)
def test_a_search_gives_the_least_of_the_whole_matrix(name, kind, simd_level):
    for width, algorithm in (1, "auto"), (3, "brute"), (7, "kd_tree"), (16, "auto"), (67, "brute"):
        X, queries, params = make_case(name, kind, width)
        matrix = pairwise(queries, X, name, **params)
        assert not np.isnan(matrix).any()
        model = NearestNeighbors(metric=name, metric_params=params, algorithm=algorithm)
        model.fit(X[:1000]).partial_fit(X[1000:])
        for k in 1, 40:
            assert_array_equal(model.kneighbors(queries, k), least(matrix, k))
        assert_array_equal(model.kneighbors(queries[:1]), least(matrix[:1], 5))
        radii = np.sort(matrix)[:, 9]
        for line, radius, found in zip(matrix, radii, model.radius_neighbors(queries, radii)[1], strict=True):
            assert_array_equal(np.sort(found), np.flatnonzero(line <= radius))


@pytest.mark.parametrize("name", NAMES)
def test_every_simd_level_gives_the_same_bits(name, simd_level, monkeypatch):
    X, queries, params = make_case(name, "normal", 29)
    found = pairwise(queries, X, name, **params)
    monkeypatch.setenv("CKNN_SIMD", "baseline")
    assert_array_equal(found, pairwise(queries, X, name, **params))
