import threading
import tracemalloc

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from oracle import distance_matrix
from vote_oracle import classify, regress, tie_heavy

from cknn import RadiusNeighborsClassifier, RadiusNeighborsRegressor

X, Y, QUERIES = tie_heavy(1)
LENGTHS = (distance_matrix(X, QUERIES) <= 2).sum(axis=1)
FAR = [[1, 1, 1], [50, 50, 50]]


def gaussian(lines):
    return np.array([np.exp(-(line**2)) for line in lines] + [None], object)[:-1]


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("tie_break", ["first", "nearest"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_radius_votes_as_k_would_with_that_many_rows(
    simd_level, algorithm, weights, tie_break, class_weight
):
    rules = {"weights": weights, "tie_break": tie_break, "class_weight": class_weight}
    model = RadiusNeighborsClassifier(2, algorithm=algorithm, **rules).fit(X, Y)
    expected = [classify(X, Y, [query], k, **rules) for query, k in zip(QUERIES, LENGTHS, strict=True)]
    assert_array_equal(model.predict(QUERIES), [labels[0] for labels, _ in expected])
    assert_allclose(model.predict_proba(QUERIES), [shares[0] for _, shares in expected])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_means_and_spreads_under_sample_weights(weights):
    row_weights, y = np.linspace(1, 3, len(X)), np.column_stack((Y, X[:, 0]))
    found = RadiusNeighborsRegressor(2, weights=weights).fit(X, y, row_weights).predict(QUERIES, True)
    expected = [regress(X, y, [q], k, row_weights, weights) for q, k in zip(QUERIES, LENGTHS, strict=True)]
    assert_allclose(found, np.concatenate(expected, axis=1), atol=1e-12)


@pytest.mark.parametrize("kind", [RadiusNeighborsClassifier, RadiusNeighborsRegressor])
def test_a_weights_function_gets_an_array_for_each_query_on_the_callers_thread(kind):
    rows, threads = np.random.default_rng(0).random((3000, 2)), set()
    y = rows[:, 0] * 50 // 1 % 3

    def weigh(lines):
        threads.add(threading.current_thread())
        return gaussian(lines)

    theirs = getattr(sklearn.neighbors, kind.__name__)(0.1, weights=gaussian).fit(rows, y)
    assert_allclose(kind(0.1, weights=weigh, n_jobs=2).fit(rows, y).predict(None), theirs.predict(None))
    assert threads == {threading.current_thread()}
    with pytest.raises(ValueError, match="must return the shape"):
        kind(0.1, weights=lambda lines: [line[1:] for line in lines]).fit(rows, y).predict(rows)


def test_a_query_with_no_neighbour():
    with pytest.raises(ValueError, match="No neighbors found for test samples 1,"):
        RadiusNeighborsClassifier().fit(X, Y).predict(FAR)
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(X, Y, 1 + 9 * (Y == 2))
    assert (model.predict(FAR)[1], model.predict_proba(FAR)[1].tolist()) == (2, [0, 0, 1, 0])
    model = RadiusNeighborsClassifier(outlier_label=-1).fit(X, Y)
    with pytest.warns(UserWarning, match="Outlier label -1 is not in training classes"):
        assert model.predict(FAR)[1] == -1
    with pytest.warns(UserWarning, match="Outlier label -1 is not in training classes"):
        assert model.predict_proba(FAR).sum(axis=1).round(9).tolist() == [1, 0]
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        assert np.isnan(RadiusNeighborsRegressor().fit(X, Y).predict(FAR, True)).tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("y", "label"),
    [(["a"], "unknown"), (np.array(["a"], object), "none"), ([[1, 0]], [7, 8]), ([["a", 1]], ["none", -1])],
)
@pytest.mark.filterwarnings("ignore:Outlier label")
def test_an_outlier_label_comes_back_whole(y, label):
    assert RadiusNeighborsClassifier(outlier_label=label).fit([[0]], y).predict([[9]]).tolist() == [label]


@pytest.mark.parametrize(
    ("y", "label"), [([1], "a"), (["a"], 1), ([1], 0.5), (np.uint8([1]), -1), ([1], [[1]])]
)
def test_an_outlier_label_that_would_be_changed_is_refused(y, label):
    model = RadiusNeighborsClassifier(outlier_label=label)
    with pytest.raises(TypeError, match="outlier_label"):
        model.fit([[0]], y)
    assert not hasattr(model, "classes_")


def test_the_lists_are_never_all_held():
    rows = np.random.default_rng(0).random((4000, 2))
    model = RadiusNeighborsClassifier(2, n_jobs=1).fit(rows, rows[:, 0] > 0.1)
    tracemalloc.start()
    assert model.predict(rows).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 16 / 8


@pytest.mark.parametrize(
    "values",
    [
        lambda rng: rng.random(9000),
        lambda rng: rng.integers(0, 3, 9000),
        lambda rng: 2.0 ** rng.uniform(-1070, 1020, 9000),
        lambda rng: rng.integers(0, 99, 9000) * 5e-324,
        lambda rng: rng.uniform(-1, 1, 9000) * 1.7e308,
    ],
)
def test_long_lists_are_sorted_however_their_distances_are_spread(simd_level, values):
    rows = values(np.random.default_rng(0)).astype(float)
    queries = np.repeat([0, rows.max()], 20)
    search = RadiusNeighborsRegressor(np.inf, p=1, n_jobs=2).fit(rows[:, np.newaxis], rows * 0)
    with np.errstate(over="ignore"):
        expected = np.abs(queries[:, np.newaxis] - rows).argsort(kind="stable")
    assert_array_equal(np.stack(search.radius_neighbors(queries[:, np.newaxis])[1]), expected)
