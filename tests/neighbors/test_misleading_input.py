"""Input that looks harmless and could give a wrong answer without a word, or be refused for no reason."""

import copy
import ctypes
import threading
from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as theirs
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn.distances import compiled, pairwise

pd = pytest.importorskip("pandas")

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.arange(60) % 3
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
T = 17 * 10**17
SIGNATURE = "float64(CPointer(float64), CPointer(float64), intp, voidptr)"


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return cknn.load(tmp_path / "model")


@pytest.mark.parametrize(
    "columns",
    [
        [2019, 2020, 2021],
        [0, 1, 2],
        [0.5, 1.5, 2.5],
        pd.date_range("2020", periods=3),
        pd.MultiIndex.from_product([["x"], ["min", "max", "sum"]]),
    ],
    ids=["years", "positions", "floats", "dates", "tuples"],
)
@pytest.mark.filterwarnings("error")
def test_columns_with_any_kind_of_name_cannot_be_swapped(columns, tmp_path):
    frame = pd.DataFrame(X, columns=columns)
    swapped = frame.iloc[:, ::-1]
    model = reloaded(KNeighborsClassifier(1).fit(frame, Y), tmp_path)
    assert not hasattr(model, "feature_names_in_")
    for same in frame, X, pd.DataFrame(X):
        assert_array_equal(model.predict(same), Y)
    for call in model.predict, lambda X: model.partial_fit(X, Y), lambda X: pairwise(frame, X):
        with pytest.raises(ValueError, match=r"same (order|columns)"):
            call(swapped)


@pytest.mark.parametrize(
    ("metric", "key", "value"),
    [
        ("minkowski", "w", pd.Series([9.0, 1, 0.1], FRAME.columns)),
        ("seuclidean", "V", pd.Series([9.0, 1, 0.1], FRAME.columns)),
        ("mahalanobis", "V", (FRAME * [1, 5, 9]).cov()),
    ],
)
def test_a_labelled_parameter_is_matched_to_the_columns_by_name(metric, key, value, tmp_path):
    shuffled = value.iloc[[2, 0, 1]] if value.ndim == 1 else value.iloc[[2, 0, 1], ::-1]
    by_position = KNeighborsClassifier(metric=metric, metric_params={key: value.to_numpy()}).fit(FRAME, Y)
    for given in shuffled, shuffled.to_dict():
        model = KNeighborsClassifier(metric=metric, metric_params={key: given}).fit(FRAME[:30], Y[:30])
        model = reloaded(model.partial_fit(FRAME[30:], Y[30:]), tmp_path)
        assert_allclose(model.kneighbors(), by_position.kneighbors())
        assert_allclose(model.fit(FRAME, Y).kneighbors(), by_position.kneighbors())
        assert_array_equal(cknn.select_k(model, FRAME, Y).scores, cknn.select_k(by_position, FRAME, Y).scores)
        assert_allclose(
            pairwise(FRAME, None, metric, **{key: given}), pairwise(X, None, metric, **{key: value.values})
        )
    with pytest.raises(ValueError, match=r"differ in \['c', 'd'\]"):
        model.fit(FRAME.rename(columns={"c": "d"}), Y)


@pytest.mark.parametrize("name", sorted(set(theirs.VALID_METRICS["ball_tree"]) - {"pyfunc", "haversine"}))
@pytest.mark.filterwarnings("ignore:Data was converted")
def test_signed_values_are_measured_as_by_scikit_learn_s_neighbours(name):
    rows = np.random.default_rng(1).integers(-2, 3, (40, 6)) + np.eye(40, 6) * 0.5
    params = {"seuclidean": {"V": rows.var(axis=0)}, "mahalanobis": {"V": np.cov(rows.T)}}.get(name, {})
    expected = theirs.BallTree(rows, metric=name, leaf_size=99, **params).query(rows, 40)[0]
    assert_allclose(np.sort(pairwise(rows, None, name, **params)), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e-7, 1e7])
def test_a_singular_covariance_is_read_as_its_pseudo_inverse(unit):
    rows = np.c_[X, X[:, 0] + X[:, 1]] * unit
    expected = pairwise(X, None, "mahalanobis", V=np.cov(X.T))
    assert_allclose(pairwise(rows, None, "mahalanobis", V=np.cov(rows.T)), expected, rtol=1e-7)


def test_a_covariance_of_very_different_units_is_not_singular():
    rows = X * [1e-9, 1, 1e9]
    expected = pairwise(X, None, "mahalanobis", V=np.cov(X.T))
    assert_allclose(pairwise(rows, None, "mahalanobis", V=np.cov(rows.T)), expected, rtol=1e-9)


@pytest.mark.parametrize("key", ["V", "VI"])
def test_a_matrix_that_is_not_positive_semi_definite_is_refused(key):
    with pytest.raises(ValueError, match="not positive semi-definite"):
        NearestNeighbors(metric="mahalanobis", metric_params={key: np.diag([1, 1, -1e-3])}).fit(X)


@pytest.mark.parametrize("place", [np.radians([[-105, 41]]), [[6.45, 3.39]], np.float32([[1.6, 0]])])
def test_a_latitude_is_within_a_quarter_turn(place):
    poles = np.radians(np.float32([[90, 0], [-90, 180]]))
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(poles)
    for call in model.fit, model.partial_fit, model.kneighbors, lambda X: pairwise(X, poles, "haversine"):
        with pytest.raises(ValueError, match=r"row 0, column 0.*latitude"):
            call(place)


@pytest.mark.parametrize(
    "hold",
    [
        lambda times: np.c_[np.zeros_like(times), times],
        lambda times: [[0.5, time] for time in times],
        lambda times: [[0.5, str(time)] for time in times],
        lambda times: pd.DataFrame({0: 0.5, 1: times}),
        lambda times: pd.DataFrame({0: 0.5, 1: pd.array(times, "Int64")}),
    ],
)
def test_integers_that_float64_cannot_tell_apart_are_refused(hold):
    model = KNeighborsClassifier(1)
    for call in (
        lambda: model.fit(hold([T, T + 100]), [0, 1]),
        lambda: copy.copy(model).partial_fit(hold([T]), [0]).partial_fit(hold([T + 100]), [1]),
        lambda: pairwise(hold([T + 99]), hold([T, T + 100])),
        lambda: cknn.select_k(model, hold([T + step for step in range(60)]), Y),
    ):
        with pytest.raises(ValueError, match=r"Column 1 .* Subtract an origin"):
            call()
    years = [T + year * 3 * 10**16 + 1 for year in range(60)]
    model.fit(hold(years), Y).partial_fit(hold([T + 10**9, T + 10**9 + 1]), [7, 7])
    assert_array_equal(model.predict(hold(years)), Y)
    assert model.fit(np.array([[T], [T + 256]], float), [0, 1]).predict([[T + 256]]) == [1]


def failing_in(kind, error):
    def gap(a, b, n, data):
        if b[0] == 7:
            raise error("mine")
        return abs(a[0] - b[0])

    if kind == "numba":
        return pytest.importorskip("numba").cfunc(SIGNATURE)(gap)
    if kind == "cffi":
        return pytest.importorskip("cffi").FFI().callback("double(double *, double *, intptr_t, void *)", gap)
    row = ctypes.POINTER(ctypes.c_double)
    return ctypes.CFUNCTYPE(ctypes.c_double, row, row, ctypes.c_ssize_t, ctypes.c_void_p)(gap)


@pytest.mark.parametrize("kind", ["numba", "ctypes", "cffi"])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.filterwarnings("error")
def test_an_exception_in_a_c_callback_reaches_the_caller(kind, error):
    if (kind, error) == ("numba", KeyboardInterrupt):
        pytest.skip("Numba's code runs no signal handler")
    rows, function = np.arange(300.0)[:, None], failing_in(kind, error)
    for monotone in False, True:
        model = NearestNeighbors(metric=compiled(function, monotone=monotone), n_jobs=2).fit(rows)
        for call in model.kneighbors, model.radius_neighbors, partial(pairwise, metric=model.metric):
            with pytest.raises(error, match="mine"):
                call(rows)
    assert model.fit(rows[8:]).kneighbors(rows[:1], 1)[0] == 8


@pytest.mark.parametrize("kind", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_a_weights_function_is_called_once_on_the_caller_s_thread(kind):
    rng, calls = np.random.default_rng(2), []
    rows, y, queries = rng.random((5000, 3)), rng.integers(0, 3, 5000), rng.random((20_000, 3))

    def weigh(distances):
        calls.append((threading.get_ident(), distances.shape, np.geterr()["under"]))
        return np.exp(-((distances / distances.mean()) ** 2))

    with np.errstate(under="call", call=print):
        found = getattr(cknn, kind)(weights=weigh, n_jobs=2).fit(rows, y).predict(queries)
    assert calls == [(threading.get_ident(), (20_000, 5), "call")]
    assert_allclose(found, getattr(theirs, kind)(weights=weigh).fit(rows, y).predict(queries))


@pytest.mark.parametrize(
    "change", [{"p": 1}, {"metric": "cosine"}, {"metric_params": {"w": [1, 2, 4]}}, {"class_weight": {0: 2}}]
)
def test_rows_cannot_be_appended_under_other_parameters(change):
    model = KNeighborsClassifier(metric_params={"w": [1, 2, 3]}).partial_fit(X, Y)
    model.set_params(n_neighbors=2, p=2.0, metric_params={"w": np.arange(1, 4)}).partial_fit(X, Y)
    with pytest.raises(ValueError, match=f"{next(iter(change))} has changed"):
        model.set_params(**change).partial_fit(X, Y)
    assert model.n_samples_fit_ == 120


@pytest.mark.filterwarnings("error")
def test_fractions_under_a_boolean_distance_are_warned_of():
    model = NearestNeighbors(metric="jaccard").fit((X > 0).astype(float))
    for call in model.kneighbors, model.partial_fit, model.fit, lambda X: pairwise(X, None, "dice"):
        with pytest.warns(sklearn.exceptions.DataConversionWarning, match="converted to boolean"):
            call(X[:9])


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_hamming_distance_that_underflows_is_within_radius_0(algorithm, simd_level):
    rows = np.random.default_rng(3).integers(0, 4, (500, 2))
    model = NearestNeighbors(metric="hamming", metric_params={"w": [1e-100, 1e250]}, algorithm=algorithm)
    for query, found in zip(rows[:9], model.fit(rows).radius_neighbors(rows[:9], 0)[1], strict=True):
        assert_array_equal(found, np.flatnonzero(rows[:, 1] == query[1]))


@pytest.mark.parametrize("unit", [2.0**660, 2.0**-660])
def test_nan_euclidean_has_no_unit(unit):
    rows = np.where(X > 1, np.nan, X)
    assert_array_equal(
        pairwise(rows * unit, None, "nan_euclidean"), pairwise(rows, None, "nan_euclidean") * unit
    )


@pytest.mark.parametrize("unit", [2.0**540, 2.0**1021, 2.0**-700])
def test_the_spread_of_targets_has_no_unit(unit):
    plain, scaled = (
        KNeighborsRegressor(9).fit(X, X * each).predict(X, return_std=True) for each in (1, unit)
    )
    assert_allclose(scaled[1] / unit, plain[1], rtol=1e-12)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "numpy"])
def test_numbers_held_as_text_are_read_and_a_stray_mark_is_named(library):
    def hold(cells):
        columns = {"x": [0.5] * len(cells), "size": cells}
        if library == "numpy":
            return np.array(list(columns.values())).T
        module = pytest.importorskip(library)
        return module.record_batch(columns) if library == "pyarrow" else module.DataFrame(columns)

    cells = ["2.5", "3", "-1e2", "7"] * 10
    model = KNeighborsRegressor(1).fit(hold(cells), cells)
    assert model.predict(hold(cells)).tolist() == [2.5, 3, -100, 7] * 10
    assert library == "numpy" or model.feature_names_in_.tolist() == ["x", "size"]
    with pytest.raises(ValueError, match=r"row 2, column (1|'size') is '\?'"):
        model.fit(hold(["2.5", "3.5", "?", "1"]), Y[:4])


def test_a_distance_below_0_by_rounding_is_0():
    def cosine(a, b):
        return 1 - a @ b / (np.linalg.norm(a) * np.linalg.norm(b))

    assert min(map(cosine, X, X, strict=True)) < 0
    assert NearestNeighbors(metric=cosine).fit(X).kneighbors(X)[0].min() == 0
    matrix = pairwise(X) - 2e-16
    assert NearestNeighbors(metric="precomputed").fit(matrix).kneighbors(matrix)[0].min() == 0


@pytest.mark.filterwarnings("error")
def test_feature_names_can_be_cleared_on_a_copy(tmp_path):
    model = KNeighborsClassifier(1).fit(FRAME, Y)
    cleared = copy.copy(model)
    cleared.feature_names_in_ = None
    assert cleared.feature_names_in_ is None
    assert_array_equal(reloaded(cleared, tmp_path).predict(X), Y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]


def test_where_weights_of_zero_leave_fewer_than_k_rows_those_vote():
    model = KNeighborsClassifier(15).fit(X, Y, np.arange(60) < 4)
    assert model.predict_proba(X[:1]).tolist() == [[0.5, 0.25, 0.25]]
    assert_allclose(model.predict_proba(None)[[0, 9]], [[1 / 3] * 3, [0.5, 0.25, 0.25]])
    wine = load_wine(return_X_y=True)
    assert BaggingClassifier(model, max_samples=0.1, random_state=0).fit(*wine).predict(wine[0]).shape == (
        178,
    )


def test_routed_weights_that_are_meant_for_another_step_pass_by():
    weights = np.arange(60.0)
    with sklearn.config_context(enable_metadata_routing=True):
        ours, expected = (
            make_pipeline(StandardScaler().set_fit_request(sample_weight=True), module.KNeighborsClassifier())
            .fit(X, Y, sample_weight=weights)
            .predict_proba(X)
            for module in (cknn, theirs)
        )
    assert_array_equal(ours, expected)


def test_messages_name_the_cause():
    model, gaps = KNeighborsClassifier().fit(FRAME, Y), FRAME.assign(b=np.nan)
    for call in model.predict, lambda X: model.fit(X, Y), lambda X: model.partial_fit(X, Y), pairwise:
        with pytest.raises(ValueError, match=r"row 0, column 'b'.*nan_euclidean"):
            call(gaps)
    with pytest.raises(ValueError, match="X is empty"):
        model.fit([], [])
    with pytest.raises(ValueError, match="its key 'UA' is"):
        KNeighborsClassifier(class_weight={np.str_("UA"): 2}).fit(X, Y.astype(str))
