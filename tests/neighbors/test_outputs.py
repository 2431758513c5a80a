"""Several labels a row: each output must get what a classifier of it alone would give."""

import pickle

import numpy as np
import pytest
import sklearn.neighbors
from numpy.testing import assert_array_equal
from scipy import sparse
from vote_oracle import VOTE_OPTIONS, describe, tie_heavy

import cknn
from cknn import KNeighborsClassifier, RadiusNeighborsClassifier

X, CLASSES, QUERIES = tie_heavy(0, 400)
RNG = np.random.default_rng(0)
INDICATORS = np.column_stack((RNG.random((400, 18)) < 0.5, np.zeros(400), np.ones(400))).astype(int)
TARGETS = {"indicators": INDICATORS, "classes": np.column_stack((CLASSES, RNG.integers(0, 9000, 400)))}
OPTIONS = [
    {**options, "class_weight": {1: 2.5}} if isinstance(options["class_weight"], dict) else options
    for options in VOTE_OPTIONS
]


def assert_as_alone(model, y, sample_weight=None, queries=QUERIES):
    labels, shares = model.predict(queries), model.predict_proba(queries)
    assert model.outputs_2d_
    assert len(shares) == y.shape[1]
    for output in range(y.shape[1]):
        alone = type(model)(**model.get_params()).partial_fit(X, y[:, output], None, sample_weight)
        assert_array_equal(model.classes_[output], alone.classes_, strict=True)
        assert_array_equal(labels[:, output], alone.predict(queries), strict=True)
        assert_array_equal(shares[output], alone.predict_proba(queries), strict=True)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("options", OPTIONS, ids=describe)
def test_each_output_votes_as_it_would_alone(kind, options):
    assert_as_alone(KNeighborsClassifier(4, **options).fit(X, TARGETS[kind]), TARGETS[kind])


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(255), KNeighborsClassifier(300), RadiusNeighborsClassifier(3)]
)
def test_long_lists_and_extreme_weights(kind, model):
    y, weights = TARGETS[kind], 10.0 ** RNG.integers(-300, 300, 400) * (CLASSES > 0)
    assert_as_alone(model.fit(X, y), y, queries=None)
    assert_as_alone(model.fit(X, y, weights), y, weights)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, "U2", object])
def test_labels_keep_their_type(dtype):
    y = INDICATORS.astype(dtype)
    assert_as_alone(KNeighborsClassifier().fit(X, y), y)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("form", ["list", "fortran", "csr", "coo", "pandas", "polars", "pyarrow"])
def test_any_form_of_y_gives_scikit_learns_answers(kind, form):
    y, rows = TARGETS[kind], RNG.random((400, 3))
    columns = {str(output): column for output, column in enumerate(y.T)}
    given = {
        "list": y.tolist,
        "fortran": lambda: np.asfortranarray(y),
        "csr": lambda: sparse.csr_array(y),
        "coo": lambda: sparse.coo_matrix(y),
        "pandas": lambda: pytest.importorskip("pandas").DataFrame(columns),
        "polars": lambda: pytest.importorskip("polars").DataFrame(columns),
        "pyarrow": lambda: pytest.importorskip("pyarrow").table(columns),
    }[form]()
    model = KNeighborsClassifier(3).fit(rows, given)
    expected = sklearn.neighbors.KNeighborsClassifier(3).fit(rows, y).predict(rows)
    assert_array_equal(model.predict(rows), expected)
    assert model.score(rows, given) == (expected == y).all(axis=1).mean()


def test_columns_of_different_kinds_keep_their_values():
    y = [["cat", 2**60 + 1, 1.0], ["dog", 3, 0.0]]
    assert KNeighborsClassifier(1).fit([[0], [1]], y).predict([[0], [1]]).tolist() == y
    y = [row[1:] for row in y]
    assert KNeighborsClassifier(1).fit([[0], [1]], y).predict([[0], [1]]).tolist() == y


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_batches_and_saved_models_equal_one_fit(kind, class_weight, tmp_path):
    y, model = TARGETS[kind], KNeighborsClassifier(class_weight=class_weight)
    for rows in np.split(np.arange(400), [1, 2, 5, 200]):
        model.partial_fit(X[rows], y[rows])
    model.save(tmp_path / "model")
    for each in (model, cknn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_as_alone(each, y)


def test_listed_classes_join_each_output():
    model = KNeighborsClassifier(1).partial_fit([[0]], [[5, 1]], classes=[[3, 5], [0, 1, 2]])
    assert [shares.tolist() for shares in model.predict_proba([[0]])] == [[[0, 1]], [[0, 1, 0]]]


def test_a_weights_function_is_called_once_for_all_outputs():
    calls = []
    model = KNeighborsClassifier(weights=lambda distances: calls.append(1) or distances + 1)
    model.fit(X, TARGETS["classes"]).predict(QUERIES)
    assert calls == [1]


def test_what_is_wrong_with_y_is_named():
    model = KNeighborsClassifier(1).fit([[0], [1]], [[0, 1], [1, 0]])
    with pytest.raises(ValueError, match="y has 3 outputs, but the fitted y had 2"):
        model.partial_fit([[2]], [[0, 1, 1]])
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        model.fit([[0], [1]], [[0, 1], [2]])
    with pytest.raises(ValueError, match="continuous"):
        model.fit([[0], [1]], [[0, 1], [0.5, 1]])
    with pytest.raises(ValueError, match="NaN"):
        model.fit([[0], [1]], np.array([[0, 1], [np.nan, 1]]))
    with pytest.raises(ValueError, match="class_weight cannot be 0"):
        KNeighborsClassifier(class_weight={0: 0}).fit([[0], [1]], [[0, 1], [1, 0]])
    assert model.n_samples_fit_ == 2
