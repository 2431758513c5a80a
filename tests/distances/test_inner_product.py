"""The inner product, which is the one distance that can be negative."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import least

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors
from cknn.distances import pairwise

RNG = np.random.default_rng(0)
X, QUERIES = np.split(RNG.integers(-1, 3, (1540, 6)), [1500])
Y = RNG.integers(0, 3, len(X))
MATRIX = -(QUERIES @ X.T)


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_the_largest_product_is_nearest(algorithm, tmp_path):
    model = NearestNeighbors(metric="inner_product", algorithm=algorithm).fit(X)
    model.save(tmp_path / "model.cknn")
    for each in model, cknn.load(tmp_path / "model.cknn"):
        assert_array_equal(each.kneighbors(QUERIES, 90), least(MATRIX, 90))
    for line, found in zip(MATRIX, model.radius_neighbors(QUERIES, -5)[1], strict=True):
        assert_array_equal(np.sort(found), np.flatnonzero(line <= -5))


def test_all_the_rows_that_tie_below_zero_vote():
    rows = np.sign(X)
    products = QUERIES @ rows.T
    is_voter = products >= np.sort(products)[:, -2:-1]
    assert is_voter.sum(axis=1).max() > 100
    votes = is_voter @ np.eye(3)[Y]
    model = KNeighborsClassifier(2, metric="inner_product", include_ties=True).fit(rows, Y)
    assert_array_equal(model.predict_proba(QUERIES), votes / votes.sum(axis=1, keepdims=True))


def test_what_divides_by_a_distance_is_refused():
    model = KNeighborsClassifier(metric="inner_product").fit(X, Y).set_params(weights="distance")
    for call in model.predict, lambda X: model.fit(X, Y), cknn.LocalOutlierFactor(metric="inner_product").fit:
        with pytest.raises(ValueError, match="'inner_product' can be negative"):
            call(X)


def test_terms_that_overflow_may_still_cancel():
    big = 2.0**600
    found = pairwise([[big, big]], [[big, -big], [big, big], [-big, 0], [1, 0]], "inner_product")
    assert_array_equal(found, [[0, -np.finfo(float).max, np.inf, -big]])
