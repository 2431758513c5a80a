"""What holds for a user's distance however it is written, and the two Python ways."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_double, c_ssize_t, c_void_p

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn.distances import compiled, pairwise, vectorized

PROTOTYPE = CFUNCTYPE(c_double, POINTER(c_double), POINTER(c_double), c_ssize_t, c_void_p)
X, QUERIES = np.split(np.random.default_rng(0).integers(0, 5, (70, 3)), [60])
Y = np.arange(len(X)) % 3


def manhattan(a, b, scale=1):
    return scale * abs(a - b).sum()


@vectorized
def block_manhattan(Q, X, scale=1):
    return scale * abs(Q[:, None] - X).sum(axis=2)


def as_block(function):
    return vectorized(lambda Q, X: [[function(a, b) for b in X] for a in Q])


def as_pointer(function):
    return compiled(PROTOTYPE(lambda a, b, n, data: function(np.array(a[:n]), np.array(b[:n]))))


PYTHON_WAYS = [pytest.param(lambda function: function, id="pair"), as_block]
every_way = pytest.mark.parametrize("way", [*PYTHON_WAYS, as_pointer])


@every_way
def test_every_estimator_gives_the_answers_of_the_same_built_in(way):
    def answers(metric):
        search = NearestNeighbors(metric=metric, radius=2).fit(X[:40]).partial_fit(X[40:])
        classifier = KNeighborsClassifier(metric=metric, include_ties=True, weights="distance").fit(X, Y)
        yield from search.kneighbors(QUERIES)
        yield from search.kneighbors()
        yield from map(np.concatenate, search.radius_neighbors(QUERIES))
        yield classifier.predict_proba(QUERIES)
        yield classifier.predict(QUERIES[:1])
        yield KNeighborsRegressor(metric=metric).fit(X, Y).predict(QUERIES)
        yield cknn.select_k(KNeighborsClassifier(metric=metric), X, Y, [1, 4], cv=2).scores
        yield pairwise(QUERIES, X, metric)

    for found, expected in zip(answers(way(manhattan)), answers("manhattan"), strict=True):
        assert_array_equal(found, expected)


@every_way
@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree"])
def test_a_distance_that_is_no_metric_is_scanned(way, algorithm):
    model = NearestNeighbors(metric=way(lambda a, b: ((a - b) ** 2).sum()), algorithm=algorithm).fit(X)
    assert model.algorithm_ == "brute"
    assert_array_equal(
        model.kneighbors(QUERIES), NearestNeighbors(metric="sqeuclidean").fit(X).kneighbors(QUERIES)
    )


@every_way
def test_the_query_comes_first(way):
    assert_array_equal(pairwise([[1]], [[2], [3]], way(lambda a, b: 10 * a[0] + b[0])), [[12, 13]])


@every_way
def test_bytes_do_not_wrap_round(way):
    model = NearestNeighbors(n_neighbors=1, metric=way(manhattan)).fit(np.array([[11], [0]], np.uint8))
    assert_array_equal(model.kneighbors(np.array([[10]], np.uint8)), [[[1]], [[0]]])


@every_way
def test_rows_may_hold_nan(way):
    model = NearestNeighbors(n_neighbors=2, metric=way(lambda a, b: np.nansum(abs(a - b))))
    model.fit([[0, 9], [np.nan, 1], [3, np.nan]])
    assert_array_equal(model.kneighbors([[np.nan, 2]]), [[[0, 1]], [[2, 1]]])


@every_way
def test_rows_at_an_infinite_distance_come_last_in_their_order(way):
    model = NearestNeighbors(n_neighbors=3, metric=way(lambda a, b: 1.0 if b[0] == 2 else np.inf))
    assert_array_equal(
        model.fit([[0], [1], [2], [3]]).kneighbors([[0]]), [[[1, np.inf, np.inf]], [[2, 0, 1]]]
    )


@every_way
@pytest.mark.parametrize("bad", [np.nan, -1.0])
def test_a_nan_or_negative_distance_is_refused_with_its_place(way, bad):
    metric = way(lambda a, b: bad if (a[0], b[0]) == (3, 7) else 1.0)
    rows = np.arange(10)[:, None]
    with pytest.raises(ValueError, match=r"query\D* 3\D.*row 7"):
        NearestNeighbors(metric=metric).fit(rows).kneighbors(rows)
    with pytest.raises(ValueError, match=r"\b3\D.*\b7\b"):
        pairwise(rows, metric=metric)


@every_way
def test_clones_and_copies_work(way):
    model = KNeighborsClassifier(metric=way(manhattan)).fit(X, Y)
    for other in (clone(model).fit(X, Y), copy.deepcopy(model), copy.copy(model)):
        assert_array_equal(other.kneighbors(QUERIES), model.kneighbors(QUERIES))


@pytest.mark.parametrize("way", PYTHON_WAYS)
@pytest.mark.parametrize("kind", [KeyError, StopIteration, KeyboardInterrupt])
def test_an_exception_reaches_the_caller_unchanged_and_the_model_still_works(way, kind):
    error = kind("mine")

    def fussy(a, b):
        if a[0] < 0:
            raise error
        return manhattan(a, b)

    model = KNeighborsClassifier(metric=way(fussy), n_jobs=2).fit(X, Y)
    with ThreadPoolExecutor(2) as pool:
        for method in (model.predict, model.kneighbors):
            assert pool.submit(method, np.vstack([QUERIES, [-1, 0, 0]])).exception() is error
    assert_array_equal(model.predict(QUERIES), KNeighborsClassifier(p=1).fit(X, Y).predict(QUERIES))


def test_a_function_may_change_and_keep_its_arguments():
    kept = []

    def destructive(a, b):
        a -= b
        b[:] = np.nan
        kept.append((a, a.copy()))
        return abs(a).sum()

    def destructive_block(Q, X):
        distances = block_manhattan.function(Q, X)
        Q[:], X[:] = np.nan, np.nan
        return distances

    queries = QUERIES.astype(float)
    expected = NearestNeighbors(p=1).fit(X).kneighbors(QUERIES)
    for metric in (destructive, vectorized(destructive_block)):
        model = NearestNeighbors(metric=metric).fit(X.astype(float))
        for _ in range(2):
            assert_array_equal(model.kneighbors(queries), expected)
    assert all(np.array_equal(row, original) for row, original in kept)


@pytest.mark.parametrize("metric", [manhattan, block_manhattan])
def test_metric_params_are_passed_and_pickled(metric):
    model = NearestNeighbors(metric=metric, metric_params={"scale": 3}).fit(X)
    expected, _ = NearestNeighbors(p=1).fit(X).kneighbors(QUERIES)
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model))
        assert_array_equal(model.kneighbors(QUERIES)[0], 3 * expected)


@pytest.mark.parametrize("result", [2, np.float32(2), np.int8(2), np.array(2.0), np.array([2.0])], ids=repr)
def test_any_real_number_is_a_distance(result):
    assert pairwise([[0]], metric=lambda a, b: result) == 2


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (lambda a, b: a - b, ValueError, r"one number.*shape \(3,\)"),
        (lambda a, b: None, TypeError, "real number, but returned None"),
        (lambda a, b: "1", TypeError, "real number"),
        (lambda a, b: np.complex128(1), TypeError, "real number"),
        (vectorized(lambda Q, X: np.ones((len(X), len(Q)))), ValueError, "must return the shape"),
        (vectorized(lambda Q, X: 1.0), ValueError, "must return the shape"),
        (vectorized(lambda Q, X: None), TypeError, "real numbers"),
        (vectorized(lambda Q, X: np.ma.masked_all((len(Q), len(X)))), ValueError, "(?i)nan"),
    ],
)
def test_a_result_of_the_wrong_shape_or_type_is_refused(metric, error, message):
    with pytest.raises(error, match=message):
        NearestNeighbors(metric=metric).fit(X).kneighbors(QUERIES)
