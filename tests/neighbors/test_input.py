"""Input as users hold it gives the result of a clean array; bad input gives a clear error."""

from functools import partial

import numpy as np
import pytest
from label_kinds import KINDS, plain
from numpy.testing import assert_array_equal
from vote_oracle import tie_heavy

from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn.exceptions import DataConversionWarning, NotFittedError

ESTIMATORS = [KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors]
X, Y, QUERIES = tie_heavy(0)
QUERIES = QUERIES + 1


def frame_of(library, **options):
    def build(table):
        columns = {f"x{number}": column for number, column in enumerate(table.T)}
        return pytest.importorskip(library).DataFrame(columns, **options)

    return build


def read_only(table):
    table = table.copy()
    table.flags.writeable = False
    return table


TABLE_KINDS = {
    **{
        dtype: lambda table, dtype=dtype: table.astype(dtype)
        for dtype in ["u1", "i8", "f2", "f4", ">f8", "g", "O"]
    },
    "list": lambda table: table.tolist(),
    "Fortran order": np.asfortranarray,
    "strided": lambda table: np.repeat(table[::-1], 2, axis=1)[::-1, ::2],
    "unaligned": lambda table: np.frombuffer(b"\0" + table.tobytes(), offset=1).reshape(table.shape),
    "read-only": read_only,
    "pandas": frame_of("pandas"),
    "pandas nullable": frame_of("pandas", dtype="Int32"),
    "polars": frame_of("polars"),
}


def with_cell(table, value):
    table = table.copy()
    table[7, 2] = value
    return table


@pytest.mark.parametrize("kind", TABLE_KINDS)
@pytest.mark.parametrize("n_queries", [1, 40])
def test_any_table_gives_the_result_of_a_clean_array(kind, n_queries):
    convert, queries = TABLE_KINDS[kind], QUERIES[:n_queries]
    clean = KNeighborsClassifier(weights="distance", include_ties=True).fit(X, Y)
    model = KNeighborsClassifier(weights="distance", include_ties=True).fit(convert(X), Y)
    assert_array_equal(model.predict_proba(convert(queries)), clean.predict_proba(queries))
    assert_array_equal(model.kneighbors(convert(queries)), clean.kneighbors(queries))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_large_frame_gives_the_result_of_a_clean_array(library):
    table = np.random.default_rng(0).random((100_000, 3))
    frame, y = frame_of(library)(table), np.arange(100_000) % 3
    expected = KNeighborsClassifier().fit(table, y).predict(table)
    assert_array_equal(KNeighborsClassifier().fit(frame, y).predict(frame), expected)


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize("kind", KINDS)
def test_any_labels_give_the_result_of_a_clean_array(kind):
    model = KNeighborsClassifier().fit(X, KINDS[kind](Y))
    clean = KNeighborsClassifier().fit(X, plain(kind, Y))
    assert model.predict(QUERIES).tolist() == clean.predict(QUERIES).tolist()
    assert model.score(X, KINDS[kind](Y)) == clean.score(X, plain(kind, Y))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f4", "U9", "S3", "O", "M8[D]", np.dtypes.StringDType()])
@pytest.mark.parametrize("n_queries", [1, 40])
def test_labels_come_back_in_the_type_that_they_went_in(dtype, n_queries):
    y = (np.arange(40) % 2).astype(dtype)
    rows = np.arange(40)[:, None]
    assert_array_equal(
        KNeighborsClassifier(1).fit(rows, y).predict(rows[:n_queries]), y[:n_queries], strict=True
    )


def test_large_nullable_integer_labels_come_back_exactly():
    y = pytest.importorskip("pandas").Series([2**53, 2**53 + 1], dtype="Int64")
    assert KNeighborsClassifier(1).fit([[0], [1]], y).predict([[0], [1]]).tolist() == [2**53, 2**53 + 1]


def test_a_column_vector_of_labels_warns():
    with pytest.warns(DataConversionWarning, match="column-vector"):
        assert KNeighborsClassifier().fit(X, Y[:, None]).predict(QUERIES).shape == (40,)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_feature_names_are_kept_and_checked(library):
    frame = frame_of(library)(X)
    model = KNeighborsClassifier().fit(frame, Y)
    assert_array_equal(model.feature_names_in_, np.array(["x0", "x1", "x2"], object), strict=True)
    with pytest.raises(ValueError, match=r"(?s)same order.*'x2'.*'x0'"):
        model.predict(frame[["x2", "x1", "x0"]])
    with pytest.warns(UserWarning, match="does not have valid feature names") as caught:
        model.predict(X[:1])
    assert caught[0].filename == __file__
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


BAD_TABLES = [
    (with_cell(X, np.nan), "NaN.*row 7, column 2"),
    (with_cell(X, -np.inf), "infinity.*row 7, column 2"),
    (with_cell(X, np.nan)[:8], "NaN.*row 7, column 2"),
    (with_cell(X.astype(object), "a"), "row 7, column 2"),
    (X[0], "2D"),
    (X[None], "2D"),
    (X[:0], "empty"),
    (X[:, :0], "empty"),
    (X.view([("a", X.dtype)]), "records"),
    (np.fromiter(X, object), "np.stack"),
    (X + 1j, "Complex"),
    (np.char.add(X.astype(str), "m"), "text"),
]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("table", "message"), BAD_TABLES, ids=[message for _, message in BAD_TABLES])
def test_a_bad_table_is_refused_and_changes_nothing(estimator, table, message):
    model = estimator().fit(X, Y)
    before = model.kneighbors(QUERIES)
    y = Y[: table.shape[0]]
    query = model.radius_neighbors if estimator is NearestNeighbors else model.predict
    trainers = [model.fit, model.partial_fit] if table.shape[0] else [model.fit]
    for call in (*(partial(train, y=y) for train in trainers), model.kneighbors, query):
        with pytest.raises((ValueError, TypeError), match=message):
            call(table)
    assert_array_equal(model.kneighbors(QUERIES), before)


@pytest.mark.parametrize("n_queries", [1, 40])
def test_the_wrong_width_is_refused(n_queries):
    with pytest.raises(ValueError, match="X has 2 features, but KNeighborsClassifier is expecting 3"):
        KNeighborsClassifier().fit(X, Y).predict(QUERIES[:n_queries, :2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_neighbors", value) for value in (0, -1, 2.0, "3", True)],
        *[("weights", value) for value in ("near", np.ones(3))],
        *[("class_weight", value) for value in ("even", [1, 2], {0: -1}, {0: np.nan}, {0: "1"}, {"0": 2})],
        *[("p", value) for value in (0, -1, np.nan, "2")],
        *[("n_jobs", value) for value in (0, 1.5)],
        ("algorithm", "fast"),
        ("leaf_size", 0),
        ("metric", "straight"),
        ("metric_params", {"v": 1}),
        ("tie_break", "last"),
        ("include_ties", "no"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        KNeighborsClassifier(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    "change",
    [{"n_neighbors": 0}, {"n_neighbors": None}, {"weights": "near"}, {"tie_break": 1}, {"include_ties": 2}],
)
def test_a_bad_parameter_set_after_fit_is_refused_by_name(change):
    with pytest.raises((ValueError, TypeError), match=next(iter(change))):
        KNeighborsClassifier().fit(X, Y).set_params(**change).predict(QUERIES[:1])


def test_k_above_the_number_of_rows_is_refused():
    model = KNeighborsClassifier(10**30, leaf_size=10**30).fit(X, Y)
    with pytest.raises(ValueError, match=r"n_neighbors <= n_samples_fit.*n_samples_fit = 120"):
        model.predict(QUERIES)
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        model.kneighbors(None, 120)
    assert model.kneighbors(QUERIES, 120)[1].shape == (40, 120)


@pytest.mark.parametrize(
    ("estimator", "y", "sample_weight", "message"),
    [
        (KNeighborsClassifier, None, None, "requires y"),
        (KNeighborsClassifier, Y[1:], None, "X has 120 and y has 119"),
        (KNeighborsClassifier, Y + 0.5, None, "continuous"),
        (KNeighborsClassifier, X[:, :, None], None, "shape"),
        (KNeighborsClassifier, Y, -X[:, 0], "negative"),
        (KNeighborsClassifier, Y, np.zeros(120), "weight zero"),
        (KNeighborsRegressor, with_cell(X, np.nan), None, "y contains NaN.*row 7, column 2"),
        (KNeighborsRegressor, np.char.add(Y.astype(str), "m"), None, "real numbers"),
        (KNeighborsRegressor, X[:, :, None], None, "shape"),
        (KNeighborsRegressor, Y, np.ones(3), "sample_weight"),
    ],
)
def test_bad_targets_and_weights_are_refused(estimator, y, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(X, y, sample_weight)


def test_balanced_weights_that_overflow_are_refused():
    with pytest.raises(ValueError, match="overflows"):
        KNeighborsClassifier(class_weight="balanced").fit(X, Y, np.full(120, 1e308))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda distances: distances[:, 0], "shape"),
        (lambda distances: -1 - distances, "non-negative"),
        (lambda distances: distances * np.nan, "gave nan"),
        (np.zeros_like, "zero weights"),
    ],
)
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, KNeighborsRegressor])
def test_bad_results_of_a_weights_function_are_refused(estimator, weights, message):
    with pytest.raises(ValueError, match=message):
        estimator(weights=weights).fit(X, Y).predict(QUERIES)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2], np.r_[np.ones(39), -1]])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius"):
        NearestNeighbors().fit(X).radius_neighbors(QUERIES, radius)
    with pytest.raises(ValueError, match="radius"):
        NearestNeighbors(radius=radius).fit(X)


@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_an_unknown_graph_mode_is_refused(method):
    with pytest.raises(ValueError, match="mode"):
        getattr(NearestNeighbors().fit(X), method)(mode="weight")


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_unfitted_model_says_so(estimator):
    methods = ["predict", "predict_proba", "kneighbors", "kneighbors_graph", "radius_neighbors", "save"]
    for method in [name for name in methods if hasattr(estimator, name)]:
        with pytest.raises(NotFittedError, match=f"{estimator.__name__} instance is not fitted"):
            getattr(estimator(), method)(X)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_column_vector_warning_points_at_the_caller(method):
    with pytest.warns(UserWarning, match="column-vector") as caught:
        getattr(KNeighborsClassifier(), method)(X, Y[:, None])
    assert caught[0].filename == __file__
