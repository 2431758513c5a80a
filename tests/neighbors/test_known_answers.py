"""Published figures, and inputs on which the usual shortcuts give wrong neighbours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_classification
from sklearn.model_selection import train_test_split

from cknn import KNeighborsClassifier, NearestNeighbors, metrics


@pytest.fixture(params=["auto", "kd_tree", "brute"])
def fitted(request):
    def fit(X, k=1, **params):
        return NearestNeighbors(n_neighbors=k, algorithm=request.param, **params).fit(X)

    return fit


def split(X, y):
    return train_test_split(X, y, test_size=0.3, random_state=42)


def two_features(**options):
    return split(
        *make_classification(1000, n_features=2, n_informative=2, n_redundant=0, random_state=42, **options)
    )


def stable_nearest(X, queries, k):
    distances = np.sqrt(((np.asarray(queries, float)[:, None] - X) ** 2).sum(axis=2))
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


@pytest.mark.parametrize(("k", "n_right"), [(1, 87), (5, 87), (15, 88)])
def test_blobs(k, n_right):
    X, X_test, y, y_test = split(*make_blobs(300, centers=3, cluster_std=3, random_state=42))
    assert KNeighborsClassifier(k).fit(X, y).score(X_test, y_test) == n_right / 90


def test_the_confusion_of_two_classes():
    X, X_test, y, y_test = two_features(n_clusters_per_class=1)
    predicted = KNeighborsClassifier(5).fit(X, y).predict(X_test)
    assert_array_equal(metrics.confusion_matrix(y_test, predicted), [[141, 6], [13, 140]])
    scores = (metrics.accuracy_score, metrics.precision_score, metrics.recall_score, metrics.f1_score)
    assert [round(score(y_test, predicted), 4) for score in scores] == [0.9367, 0.9589, 0.9150, 0.9365]


def test_the_best_threshold_of_distance_weighted_probabilities():
    X, X_test, y, y_test = two_features(n_clusters_per_class=2, weights=[0.7, 0.3])
    shares = KNeighborsClassifier(5, weights="distance").fit(X, y).predict_proba(X_test)[:, 1]
    point = metrics.best_threshold(y_test, shares)
    assert (round(point.f1, 4), round(point.threshold, 4)) == (0.8757, 0.3205)


def test_the_accuracy_table_of_optdigits(real_data):
    data = real_data("optdigits")
    X, y, is_test = data["X"], data["y"], data["is_test"]
    model = KNeighborsClassifier().fit(X[~is_test], y[~is_test])
    table = [
        round(100 * model.set_params(n_neighbors=k).score(X[is_test], y[is_test]), 2) for k in range(1, 12)
    ]
    assert table == [98.00, 97.38, 97.83, 97.61, 97.89, 97.77, 97.66, 97.66, 97.72, 97.55, 97.89]


def test_each_row_finds_itself_beside_a_timestamp(fitted):
    X = np.random.default_rng(0).normal(size=(200, 20))
    X[:, 0] += 1.7e9
    distances, rows = fitted(X).kneighbors(X)
    assert_array_equal(rows.ravel(), np.arange(200))
    assert not distances.any()


def test_an_offset_does_not_blur_distances(fitted):
    X = 1.7e9 + np.array([[0], [1], [3]])
    assert_array_equal(fitted(X, 3).kneighbors(X[2:]), [[[0, 2, 3]], [[2, 1, 0]]])


def test_the_size_of_a_batch_does_not_change_its_answers(fitted):
    X = (1000 + np.random.default_rng(0).random((100, 16))).astype("f4")
    model = fitted(X, 3)
    assert_array_equal(model.kneighbors(np.tile(X, (100, 1))), np.tile(model.kneighbors(X), (1, 100, 1)))


@pytest.mark.parametrize("scale", [1, 1e-5])
def test_a_high_power_neither_overflows_nor_underflows(fitted, scale):
    distances, rows = fitted(np.array([[900], [500], [100]]) * scale, p=200).kneighbors([[0]])
    assert rows == [[2]]
    assert_allclose(distances, [[100 * scale]], rtol=1e-14)


@pytest.mark.parametrize("leaf_size", [None, 1, 7, 1000])
def test_equal_distances_go_to_the_lower_row(fitted, leaf_size):
    X, queries = np.random.default_rng(0).integers(0, 4, (2, 300, 3))
    assert_array_equal(fitted(X, 9, leaf_size=leaf_size).kneighbors(queries), stable_nearest(X, queries, 9))


def test_a_training_row_is_left_out_by_its_number(fitted):
    assert_array_equal(fitted(np.zeros((4, 1))).kneighbors(return_distance=False).ravel(), [1, 0, 0, 0])


def test_a_power_below_one(fitted):
    assert_allclose(fitted([[1, 1], [0, 3]], p=0.5).kneighbors([[0, 0]]), [[[3]], [[1]]], rtol=1e-14)


def test_feature_weights(fitted):
    assert_array_equal(
        fitted([[1, 0], [0, 2]], metric_params={"w": [9, 1]}).kneighbors([[0, 0]]), [[[2]], [[1]]]
    )


@pytest.mark.parametrize(
    "values",
    [np.arange(1_000_000) % 2, np.arange(100_000), 2.0 ** -np.arange(500)],
    ids=["two values", "sorted", "halving"],
)
def test_degenerate_rows(fitted, values):
    X = values[:, None].astype(float)
    queries = X[[0, 1, len(X) // 2, -1]]
    assert_array_equal(fitted(X, 3).kneighbors(queries), stable_nearest(X, queries, 3))


def test_a_model_owns_its_data():
    rng = np.random.default_rng(0)
    X, y, queries, sample_weight = (
        rng.random((50, 2)),
        rng.integers(0, 3, 50),
        rng.random((20, 2)),
        rng.random(50),
    )
    w, class_weight = np.array([1.0, 5.0]), {0: 2.0}
    model = KNeighborsClassifier(metric_params={"w": w}, class_weight=class_weight).fit(X, y, sample_weight)
    before = model.predict_proba(queries)
    X *= 10
    y[:] = sample_weight[:] = w[0] = class_weight[0] = 0
    assert_array_equal(model.predict_proba(queries), before)
