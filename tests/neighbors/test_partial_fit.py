import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from vote_oracle import VOTE_OPTIONS, describe, tie_heavy

from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn._model.append_only import AppendOnly

BATCHES = [slice(*ends) for ends in itertools.pairwise([0, 1, 3, 4, 30, 31, 200, 330, 400])]


def weights_from_batch_three(n_rows):
    """The weights of all rows, and each batch's: the first batches and the last have none."""
    weights = np.random.default_rng(1).choice([0, 0.1, 0.7, 3], n_rows)
    weights[:4] = weights[330:] = 1
    return weights, [weights[batch] if 4 <= batch.start < 330 else None for batch in BATCHES]


@pytest.mark.parametrize("options", VOTE_OPTIONS, ids=describe)
def test_batches_with_new_classes_and_weights_equal_one_fit(options):
    X, y, queries = tie_heavy(0, n_rows=400, n_classes=9)
    y[:4] = [5, 7, 2, 0]
    sample_weight, batch_weights = weights_from_batch_three(400)
    grown = KNeighborsClassifier(**options)
    for batch, weights in zip(BATCHES, batch_weights, strict=True):
        grown.partial_fit(X[batch], y[batch], sample_weight=weights)
    whole = KNeighborsClassifier(**options).fit(X, y, sample_weight)
    assert_array_equal(grown.classes_, whole.classes_, strict=True)
    for asked in (queries, queries[:1], None):
        assert_array_equal(grown.predict(asked), whole.predict(asked))
        assert_array_equal(grown.predict_proba(asked), whole.predict_proba(asked))
    assert_array_equal(copy.deepcopy(grown).predict_proba(queries), whole.predict_proba(queries))


@pytest.mark.parametrize("row_shape", [(), (2,)])
def test_a_grown_regressor_equals_one_fit(row_shape):
    X, _, queries = tie_heavy(0, n_rows=400)
    y = np.random.default_rng(0).normal(size=(400, *row_shape))
    sample_weight, batch_weights = weights_from_batch_three(400)
    grown = KNeighborsRegressor(weights="distance", include_ties=True)
    whole = copy.copy(grown).fit(X, y, sample_weight)
    for batch, weights in zip(BATCHES, batch_weights, strict=True):
        grown.partial_fit(X[batch], y[batch], weights)
    assert_array_equal(grown.predict(queries, return_std=True), whole.predict(queries, return_std=True))


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
def test_grown_neighbours_equal_one_fit_after_every_batch(algorithm):
    X, _, queries = tie_heavy(0, n_rows=400)
    X[200:] += 0.1  # so that the later batches need a wider type
    grown = NearestNeighbors(n_neighbors=1, algorithm=algorithm)
    for batch in BATCHES:
        grown.partial_fit(X[batch] if batch.start >= 200 else X[batch].astype("u1"))
        whole = NearestNeighbors(n_neighbors=1).fit(X[: batch.stop])
        assert_array_equal(grown.kneighbors(queries), whole.kneighbors(queries))
    assert (
        grown.radius_neighbors_graph(mode="distance") != whole.radius_neighbors_graph(mode="distance")
    ).nnz == 0


def test_longer_labels_widen_the_classes():
    model = KNeighborsClassifier(1).fit([[0]], ["m"]).partial_fit([[1]], ["a long one"])
    assert model.predict([[0], [1]]).tolist() == ["m", "a long one"]


def test_declared_classes_get_their_columns_at_once():
    model = KNeighborsClassifier(2, class_weight="balanced").partial_fit(
        [[0], [1]], [3, 1], classes=[1, 2, 3]
    )
    assert_array_equal(model.predict_proba([[0]]), [[0.5, 0, 0.5]])


def test_a_first_batch_may_weigh_nothing_and_lack_the_weighted_classes():
    model = KNeighborsClassifier(2, class_weight={"b": 3}).partial_fit([[0]], ["a"], sample_weight=[0])
    assert_array_equal(model.partial_fit([[1], [2]], ["a", "b"]).predict_proba([[0]]), [[0.25, 0.75]])


def test_fit_starts_afresh():
    assert KNeighborsClassifier().partial_fit([[0]], [1]).fit([[0, 1]], ["a"]).classes_.tolist() == ["a"]


@pytest.mark.parametrize(
    ("rows", "y", "sample_weight"),
    [
        ([[np.nan, 0, 0]], [9], [0]),
        ([[0, 0]], [9], None),
        ([[0, 0, 0]], ["a"], None),
        ([[0, 0, 0]], [9], [-1]),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_a_rejected_batch_leaves_the_model_as_it_was(estimator, rows, y, sample_weight):
    X, labels, queries = tie_heavy(0)
    model = estimator().fit(X[:50], labels[:50]).partial_fit(X[50:60], labels[50:60])
    with pytest.raises(ValueError):
        model.partial_fit(rows, y, sample_weight=sample_weight)
    assert_array_equal(model.predict(queries), estimator().fit(X[:60], labels[:60]).predict(queries))
    model.partial_fit(X[60:], labels[60:])
    assert_array_equal(model.predict(queries), estimator().fit(X, labels).predict(queries))


def test_another_number_of_targets_and_a_precomputed_matrix_are_refused():
    with pytest.raises(ValueError, match=r"fitted targets need \(1, 2\)"):
        KNeighborsRegressor().fit([[0]], [[1, 2]]).partial_fit([[1]], [3])
    with pytest.raises(ValueError, match="precomputed"):
        NearestNeighbors(metric="precomputed").fit([[0]]).partial_fit([[1]])


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_shallow_copies_grow_apart(estimator):
    rows, y = np.arange(40.0)[:, None], np.arange(40) % 3
    first = estimator(1).fit(rows[:30], y[:30], y[:30] + 1).partial_fit(rows[30:], y[30:])
    second, untouched = copy.copy(first), copy.copy(first)
    first.partial_fit([[100]], [7])
    second.partial_fit([[100], [200]], [8, 9], sample_weight=[0, 1])
    assert [model.predict([[140]])[0] for model in (first, second, untouched)] == [7, 9, 0]


def test_appending_copies_each_value_only_a_few_times():
    column, n_copied = AppendOnly(np.empty(0, int)), 0
    for value in range(5000):
        longer = column.appended(np.array([value]))
        n_copied += 0 if np.may_share_memory(column.values, longer.values) else value
        column = longer
    assert_array_equal(column.values, np.arange(5000))
    assert n_copied < 4 * 5000


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors])
def test_an_empty_batch_changes_nothing(estimator):
    X, y, queries = tie_heavy(0)
    model = estimator().partial_fit([], []).partial_fit(X, y).partial_fit(X[:0], y[:0])
    assert_array_equal(model.kneighbors(queries), estimator().fit(X, y).kneighbors(queries))


@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors])
def test_overlapping_calls_keep_every_batch(estimator):
    values = np.arange(64_000)
    model = estimator(n_neighbors=1)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda batch: model.partial_fit(batch[:, None], batch % 7), np.split(values, 64)))
    assert model.n_samples_fit_ == len(values)
    assert not model.kneighbors(values[:, None])[0].any()
    if estimator is not NearestNeighbors:
        assert_array_equal(model.predict(values[:, None]), values % 7)
