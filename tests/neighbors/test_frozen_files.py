"""What released versions wrote must open, whole. The files in saved/ are never written again."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from vote_oracle import classify, regress

import cknn

SAVED = Path(__file__).parent / "saved"
ROWS = np.column_stack((np.arange(12) % 5, np.arange(12) // 2 / 4))
LABELS = np.array(["ham", "spam", "spam", "eggs"] * 3, object)
QUERIES, WEIGHTS = ROWS[::3] + 0.25, np.arange(12) % 3
READERS = {"cknn": cknn.load, "pickle": lambda path: pickle.loads(path.read_bytes()), "joblib": joblib.load}

every_format = pytest.mark.parametrize("suffix", READERS)
both_pickles = pytest.mark.parametrize("suffix", ["pickle", "joblib"])


def thawed(name, suffix="cknn"):
    return READERS[suffix](SAVED / f"{name}-1.{suffix}")


@every_format
def test_a_classifier(suffix, simd_level):
    model = thawed("classifier", suffix)
    expected = classify(ROWS, LABELS, QUERIES, 3, WEIGHTS, "distance", {"ham": 2.5}, "nearest", True)
    assert_array_equal(model.predict(QUERIES), expected[0], strict=True)
    assert_allclose(model.predict_proba(QUERIES), expected[1])


@every_format
def test_a_regressor(suffix):
    expected = regress(ROWS, ROWS**2, QUERIES, 4, WEIGHTS)[0]
    assert_allclose(thawed("regressor", suffix).predict(QUERIES), expected)


@every_format
def test_a_neighbour_search(suffix):
    model = thawed("neighbors", suffix)
    assert (model.p, model.radius, model.feature_names_in_.tolist()) == (np.inf, 0.5, ["a", "b"])
    to_others = oracle.distance_matrix(ROWS, ROWS, np.inf) + np.diag([np.inf] * 12)
    assert_array_equal(model.kneighbors(), oracle.least(to_others, 2))


@both_pickles
@pytest.mark.parametrize(
    ("name", "p", "w"), [("vectorized", 1, [2, 2]), ("compiled", 1, [2, 2]), ("mahalanobis", 2, [4, 1])]
)
def test_a_model_with_another_distance(name, p, w, suffix):
    assert_allclose(thawed(name, suffix).kneighbors(QUERIES), oracle.nearest(ROWS, QUERIES, 2, p, w))


@both_pickles
def test_a_confusion_matrix_keeps_its_order_and_grows(suffix):
    matrix = thawed("confusion", suffix).update(["bacon"], ["spam"])
    assert matrix.labels.tolist() == ["spam", "bacon", "eggs", "ham"]
    assert matrix.counts.tolist() == [[3, 0, 0, 3], [1, 0, 0, 0], [3, 0, 0, 0], [0, 0, 3, 0]]


@both_pickles
def test_a_choice_of_k(suffix):
    found = thawed("selection", suffix)
    expected = cknn.select_k(cknn.KNeighborsClassifier(), ROWS, LABELS, ks=[1, 3], cv=3)
    assert_array_equal(found.scores, expected.scores)
    assert_array_equal(found.best_estimator.predict(QUERIES), expected.best_estimator.predict(QUERIES))


@both_pickles
def test_an_estimator_for_dask(suffix):
    pytest.importorskip("distributed")
    assert repr(thawed("dask", suffix)) == "DaskKNeighborsClassifier(n_neighbors=3)"


def test_places_past_a_pole_are_still_the_same_places():
    north, east = np.sin((QUERIES[:1, None] - ROWS).T / 2) ** 2
    angles = 2 * np.arcsin(np.sqrt(north + np.cos(QUERIES[0, 0]) * np.cos(ROWS[:, :1]) * east)).T
    assert_allclose(thawed("past-the-pole").kneighbors(QUERIES[:1], 12), oracle.least(angles, 12))


def test_a_singular_covariance_gives_the_neighbours_of_its_pseudo_inverse():
    rows = np.c_[ROWS, ROWS.sum(axis=1) / 3]
    gaps = rows[:, None] - rows
    squares = np.einsum("qxi,ij,qxj->qx", gaps, np.linalg.pinv(np.cov(rows.T), 1e-10), gaps)
    assert_allclose(thawed("singular").kneighbors(rows, 12)[0], np.sort(np.sqrt(squares)), atol=1e-7)


def test_a_matrix_that_gives_no_distance_is_replaced_with_a_warning():
    with pytest.warns(UserWarning, match="VI gives no distance"):
        model = thawed("indefinite")
    assert model.kneighbors(ROWS, 1)[1].ravel().tolist() == list(range(12))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_weights_that_were_read_by_position_stay_so():
    assert_allclose(thawed("named-weights").kneighbors(QUERIES), oracle.nearest(ROWS, QUERIES, 2, 2, [9, 1]))


def version_2_data(kind):
    """Rows of whole numbers, from arithmetic alone, so that they are the same everywhere."""
    n_rows, width = {"tree": (150, 2), "bytes": (140, 8), "sparse": (90, 200)}[kind]
    rows = np.arange(n_rows * width).reshape(n_rows, width) ** 2 % 101 % 13
    if kind == "sparse":
        rows = rows * (np.arange(rows.size).reshape(rows.shape) % 67 == 0)
    numbers = np.arange(n_rows)
    return rows.astype(np.float32), numbers % 3, numbers % 7 / 2, np.array(["a", "b"])[numbers % 2]


@pytest.mark.parametrize("kind", ["tree", "bytes", "sparse"])
@pytest.mark.parametrize("way", ["load", "mmap", "pickle"])
def test_version_2_with_groups_weights_and_removed_rows(kind, way, simd_level):
    """Each was fitted on all but its last 10 rows, grown by those, and lost every tenth row."""
    if way == "pickle":
        model = READERS[way](SAVED / f"{kind}-2.pickle")
    else:
        model = cknn.load(SAVED / f"{kind}-2.cknn", mmap=way == "mmap")
    rows, labels, weights, groups = version_2_data(kind)
    is_live = np.arange(len(rows)) % 10 > 0
    held, held_labels = model.training_data()
    assert_array_equal(held.toarray() if kind == "sparse" else held, rows[is_live], strict=True)
    assert_array_equal(held_labels, labels[is_live])
    distances = oracle.distance_matrix(rows, rows[:20] + 1)
    for filters, is_allowed in [({}, True), ({"same_group": "b"}, groups == "b")]:
        expected = oracle.least(np.where(is_live & (weights > 0) & is_allowed, distances, np.inf), 3)
        assert_array_equal(model.kneighbors(rows[:20] + 1, **filters), expected)
    expected = classify(rows[is_live], labels[is_live], rows[:20] + 1, 3, weights[is_live])[1]
    assert_allclose(model.predict_proba(rows[:20] + 1), expected)


def test_scores_as_a_fitted_search_holds_them_and_a_report():
    found = thawed("scores", "pickle")
    expected = cknn.metrics.ConfusionMatrix.from_predictions([0, 1, 1], [0, 1, 0]).report()
    assert str(found.pop("report")) == str(expected)
    assert found == {name: getattr(cknn.metrics, name) for name in found}
