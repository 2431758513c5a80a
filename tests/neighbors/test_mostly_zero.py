"""Dense tables that are nearly all zeros are searched as sparse rows, and stay dense to their user."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(4250, 500)).round(1) * (RNG.random((4250, 500)) < 0.02)
QUERIES, X = np.vstack((ROWS[:45], RNG.normal(size=(4, 500)), np.zeros(500))), ROWS[50:]
Y = np.arange(len(X)) % 3


def is_sparse(model):
    return model._model.index.is_sparse


def assert_same_neighbours(model, rows, queries=QUERIES):
    """As the dense tree finds them."""
    tree = NearestNeighbors(metric=model.metric, algorithm="kd_tree").fit(np.asarray(rows))
    assert_array_equal(model.kneighbors(queries), tree.kneighbors(np.asarray(queries)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_the_neighbours_are_those_of_dense_rows(metric, simd_level):
    model = NearestNeighbors(metric=metric).fit(X)
    assert is_sparse(model)
    distances, rows = model.kneighbors(QUERIES[:-1])
    every = cdist(QUERIES[:-1], X, {"manhattan": "cityblock"}.get(metric, metric))
    every[np.isnan(every)] = 1  # from a row of zeros
    assert_allclose(distances, np.sort(every)[:, :5], atol=1e-12)
    assert_allclose(distances, np.take_along_axis(every, rows, 1), atol=1e-12)


@pytest.mark.parametrize(
    "held",
    [
        np.asfortranarray,
        lambda rows: rows.astype(">f4"),
        lambda rows: rows.astype(np.float16),
        lambda rows: (10 * rows).astype(np.int16),
        lambda rows: rows != 0,
    ],
)
def test_rows_of_any_type_come_back_dense_in_that_type(held):
    rows = held(X)
    model = KNeighborsClassifier().fit(rows, Y)
    assert is_sparse(model)
    assert_same_neighbours(model, rows)
    back = model.training_data()[0]
    assert type(back) is np.ndarray
    assert back.dtype.name == rows.dtype.name
    assert_array_equal(back, rows)


def test_a_frame_of_dummies():
    pd = pytest.importorskip("pandas")
    frame = pd.get_dummies(
        pd.DataFrame({"size": RNG.random(4000), "town": RNG.integers(600, size=4000).astype(str)})
    )
    model = NearestNeighbors().fit(frame)
    assert is_sparse(model)
    assert_same_neighbours(model, frame.to_numpy(float), frame[:40])


def test_saving_and_refitting_keep_the_rows_dense(tmp_path):
    model = KNeighborsClassifier().fit(X, Y)
    model.save(tmp_path / "model.cknn")
    for twin in cknn.load(tmp_path / "model.cknn", mmap=True), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.predict_proba(QUERIES), model.predict_proba(QUERIES))
        assert_array_equal(twin.training_data([7, 2])[0], X[[7, 2]])
    dense_only = NearestNeighbors(metric="correlation")
    assert_array_equal(dense_only.fit(model).kneighbors(X[:9]), dense_only.fit(X).kneighbors(X[:9]))


def test_a_bad_value_is_named_by_its_place():
    rows = X.copy()
    rows[4001, 17] = np.nan
    with pytest.raises(ValueError, match=r"row 4001, column 17"):
        NearestNeighbors().fit(rows)


def test_appending_full_rows_makes_the_model_dense():
    full = RNG.normal(size=(3000, 500))
    model = NearestNeighbors().fit(X).partial_fit(full[:100])
    assert is_sparse(model)
    model.partial_fit(full[100:])
    assert not is_sparse(model)
    assert_same_neighbours(model, np.vstack((X, full)))


def test_a_few_very_wide_rows():
    rows = np.eye(8, 300_000, dtype=np.float32) * np.arange(8)[:, None]
    model = NearestNeighbors(n_neighbors=2).fit(rows)
    assert is_sparse(model)
    assert model.kneighbors(rows[5:6], return_distance=False).tolist() == [[5, 0]]


def test_a_column_that_dwarfs_the_rest_keeps_a_search_that_can_use_it():
    rows = np.zeros((100_000, 128), np.float32)
    rows[:, 0] = 1e7 * RNG.random(len(rows))
    rows[np.arange(len(rows)), RNG.integers(1, 3, size=len(rows))] = 1
    assert not is_sparse(NearestNeighbors().fit(rows))
    assert is_sparse(NearestNeighbors(algorithm="brute").fit(rows))
