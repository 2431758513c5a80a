"""Sparse matrices as users hold them, through the estimators."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn.distances import pairwise

RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(300, 400)).round(1) * (RNG.random((300, 400)) < 0.02)
DENSE[[3, 299]] = 0
X, Y = sparse.csr_array(DENSE), np.arange(300) % 4


def scrambled(matrix):
    """Unsorted, with each entry in three parts, and with stored zeros."""
    coo = matrix.tocoo()
    parts = np.r_[coo.data / 3, coo.data * 0.1, coo.data * 0.7, np.zeros(300)]
    rows, columns = np.r_[np.tile(coo.row, 3), np.arange(300)], np.r_[np.tile(coo.col, 3), np.arange(300)]
    order = np.lexsort((RNG.random(len(rows)), rows))
    return sparse.csr_matrix(
        (parts[order], columns[order], np.r_[0, np.bincount(rows).cumsum()]), matrix.shape
    )


def reversed_rows(matrix):
    flipped = sparse.csr_matrix(matrix.toarray()[:, ::-1])
    return sparse.csr_matrix(
        (flipped.data, matrix.shape[1] - 1 - flipped.indices, flipped.indptr), matrix.shape
    )


def with_long_indices(matrix):
    matrix = matrix.copy()
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


FORMS = {
    **{name: lambda name=name: X.asformat(name) for name in ("csr", "csc", "coo", "lil", "dok")},
    "bsr": lambda: X.tobsr((2, 2)),
    "dia": lambda: sparse.dia_array(np.triu(np.tril(DENSE, 40))),
    **{
        name: lambda name=name: (10 * X).astype(name)
        for name in ("bool", "int8", "int64", "float32", "longdouble")
    },
    "unsorted": lambda: reversed_rows(X),
    "unsorted long rows": lambda: reversed_rows(
        sparse.csr_array(np.r_[np.arange(1.0, 501)[None], np.tile(DENSE[1:, :250], 2)])
    ),
    "repeated": lambda: scrambled(X),
    "repeated coo": lambda: scrambled(X).tocoo(),
    "repeated csc": lambda: scrambled(X).tocsc(),
    "long indices": lambda: with_long_indices(X),
    "full": lambda: sparse.csr_array(DENSE + 1),
    "one-hot": lambda: sparse.csr_array(np.eye(5)[RNG.integers(5, size=(300, 6))].reshape(300, -1)),
    "no entries": lambda: sparse.csr_array((300, 400)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_dense_result_and_is_left_as_it_was(form):
    matrix = FORMS[form]()
    before, dense = pickle.dumps(matrix), matrix.toarray()
    expected = KNeighborsClassifier(include_ties=True).fit(dense, Y)
    for rows, queries in [(matrix, matrix), (matrix, dense), (dense, matrix), (matrix, None)]:
        model, same = KNeighborsClassifier(include_ties=True).fit(rows, Y), None if queries is None else dense
        assert_array_equal(model.kneighbors(queries), expected.kneighbors(same))
        assert_array_equal(model.predict_proba(queries), expected.predict_proba(same))
    assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("has_dense_column", [False, True])
def test_a_frame_of_sparse_columns_stays_sparse(has_dense_column):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(DENSE).add_prefix("x")
    held = frame.astype(pd.SparseDtype(float, 0))
    if has_dense_column:
        held["x7"] = frame["x7"]
    model = NearestNeighbors().fit(held)
    assert model._model.index.is_sparse and model.feature_names_in_[7] == "x7"
    assert_array_equal(model.kneighbors(held[:9]), NearestNeighbors().fit(frame).kneighbors(frame[:9]))


@pytest.mark.parametrize("kinds", ["sss", "sds", "dss", "dsd"])
def test_sparse_and_dense_batches_can_be_appended_and_saved(kinds, tmp_path):
    options = {"weights": "distance", "p": 3, "metric_params": {"w": np.arange(400)}}
    model = KNeighborsRegressor(**options)
    for kind, rows in zip(kinds, np.split(np.arange(300), [20, 280]), strict=True):
        model.partial_fit((X if kind == "s" else DENSE)[rows], Y[rows])
    model.save(tmp_path / "model")
    expected = KNeighborsRegressor(**options).fit(DENSE, Y).predict(None)
    for each in model, cknn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(each.predict(None), expected)
    assert b"_inputs" not in pickle.dumps(model)


def test_a_weights_function_and_ties_work_between_sparse_and_dense():
    model = KNeighborsClassifier(weights=np.exp, include_ties=True, metric="cosine")
    expected = model.fit(DENSE, Y).predict_proba(DENSE)
    for rows, queries in [(X, DENSE), (DENSE, X)]:
        assert_array_equal(model.fit(rows, Y).predict_proba(queries), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_a_billion_columns_take_no_memory(metric):
    wide = sparse.csr_array(([3.0, 4, 5], [7, 10**9 - 1, 7], [0, 2, 3, 3]), (3, 10**9))
    narrow = [[3, 4], [5, 0], [0, 0]]
    tracemalloc.start()
    try:
        model = NearestNeighbors(n_neighbors=2, metric=metric).fit(wide[:2]).partial_fit(wide[2:])
        found = (
            pickle.loads(pickle.dumps(model)).kneighbors(wide),
            model.kneighbors(),
            pairwise(wide, wide, metric),
        )
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()
    model.fit(narrow)
    for ours, dense in zip(
        found, (model.kneighbors(narrow), model.kneighbors(), pairwise(narrow, None, metric)), strict=True
    ):
        assert_array_equal(ours, dense)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("width", "length"), [(10**8, 3), (3000, 30), (150, 20), (40, 9), (12, 6), (3, 1)])
def test_a_model_takes_at_most_three_times_its_matrix(dtype, width, length):
    rng = np.random.default_rng(1)
    columns = rng.integers(width // length, size=(20_000, length)) + np.arange(length) * (width // length)
    indptr = np.arange(20_001, dtype="i4") * length
    matrix = sparse.csr_array(
        (rng.random(columns.size, dtype), columns.ravel().astype("i4"), indptr), (20_000, width)
    )
    model = NearestNeighbors().fit(matrix)
    tracemalloc.start()
    try:
        model.fit(matrix)
        assert tracemalloc.get_traced_memory()[0] - 10_000 <= 3 * (
            matrix.data.nbytes + matrix.indices.nbytes + indptr.nbytes
        )
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("form", "array", "place", "value", "message"),
    [
        ("csr", "indices", 0, 400, "row 0 has an entry in column 400"),
        ("csr", "indices", -1, -1, "row 298 has an entry in column -1"),
        ("csr", "indptr", 9, 0, "indptr falls at row 8"),
        ("csr", "indptr", -1, 10**6, "indptr runs from 0 to 1000000"),
        ("csc", "indices", 0, 300, "column 0 has an entry in row 300"),
        ("bsr", "indptr", 9, 10**6, "indptr falls at block row 9"),
        ("coo", "row", 5, 10**6, "entry 5 has row 1000000"),
        ("csr", "data", 1, np.nan, f"NaN .* at row 0, column {X.indices[1]}"),
        ("csr", "data", -1, -np.inf, "infinity .* at row 298"),
    ],
)
def test_a_malformed_matrix_is_refused_by_its_place(form, array, place, value, message):
    matrix = X.asformat(form, copy=True)
    getattr(matrix, array)[place] = value
    for model in NearestNeighbors().fit(X), NearestNeighbors().fit(DENSE):
        for call in model.kneighbors, model.partial_fit, model.fit, pairwise:
            with pytest.raises(ValueError, match=message):
                call(matrix)


@pytest.mark.parametrize("metric", ["haversine", lambda a, b: 0])
def test_a_distance_that_cannot_take_sparse_rows_says_so(metric):
    for call in NearestNeighbors(metric=metric).fit, lambda X: pairwise(X, None, metric):
        with pytest.raises(ValueError, match="not valid for sparse input"):
            call(X[:, :2])


def test_in_a_precomputed_graph_an_absent_entry_is_no_neighbour():
    rows, queries = np.split(np.random.default_rng(2).random((340, 3)), [300])
    search = NearestNeighbors(n_neighbors=8, radius=0.1).fit(rows)
    graph, query_graph = (search.kneighbors_graph(each, mode="distance") for each in (rows, queries))
    for fitted in graph, pairwise(rows):
        model = NearestNeighbors(metric="precomputed", radius=0.1).fit(fitted)
        assert_array_equal(model.kneighbors(query_graph), search.kneighbors(queries, 5))
        assert_array_equal(model.kneighbors(pairwise(rows[:9], rows), 20), search.kneighbors(rows[:9], 20))
        assert_array_equal(model.kneighbors(), search.kneighbors(None, 5))
        assert (np.diff(model.radius_neighbors_graph(query_graph, 9).indptr) == 8).all()
        with pytest.raises(
            ValueError, match="9 neighbors per samples are required, but some samples have only 8"
        ):
            model.kneighbors(query_graph, 9)


def test_a_text_pipeline_agrees_with_scikit_learn():
    words = np.random.default_rng(3).zipf(1.3, (400, 12))
    texts = [" ".join(f"w{word}" for word in line) for line in words]
    ours, expected = (
        make_pipeline(TfidfVectorizer(), module.KNeighborsRegressor(metric="cosine", weights="distance"))
        .fit(texts[:300], Y)
        .predict(texts[300:])
        for module in (cknn, theirs)
    )
    assert_allclose(ours, expected)
