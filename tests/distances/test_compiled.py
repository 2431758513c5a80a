import ctypes
import gc
import pickle
import subprocess
import sys
import types
import weakref
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int16, c_ssize_t, c_void_p

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import LowLevelCallable

from cknn import NearestNeighbors
from cknn.distances import compiled, pairwise

ROW = POINTER(c_double)
PROTOTYPE = CFUNCTYPE(c_double, ROW, ROW, c_ssize_t, c_void_p)
NUMBA_SIGNATURE = "float64(CPointer(float64), CPointer(float64), intp, voidptr)"
X, QUERIES = np.split(np.random.default_rng(0).integers(0, 12, (3300, 3)), [3000])


def first_gap(a, b, n, data):
    return abs(a[0] - b[0])


def second_value_of_data(a, b, n, data):
    return ctypes.cast(data, ROW)[1]


def from_cffi(function, signature="double(const double *, const double *, intptr_t, void *)"):
    return pytest.importorskip("cffi").FFI().callback(signature, function)


def from_numba(function, signature=NUMBA_SIGNATURE):
    return pytest.importorskip("numba").cfunc(signature)(function)


def capsule_named(name):
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
    return new_capsule(("PyCapsule_New", ctypes.pythonapi))(FIRST_GAP, name, None)


FIRST_GAP = PROTOTYPE(first_gap)


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_distances", types.ModuleType("my_distances"))
    return sys.modules["my_distances"]


@pytest.fixture(scope="module")
def weighted_manhattan():
    carray = pytest.importorskip("numba").carray

    def distance(a, b, n, data):
        weights = carray(data, n, np.float64)
        total = 0.0
        for column in range(n):
            total += weights[column] * abs(a[column] - b[column])
        return total

    return from_numba(distance)


@pytest.mark.parametrize(
    "provide",
    [
        pytest.param(lambda: PROTOTYPE(first_gap), id="ctypes"),
        pytest.param(lambda: from_cffi(first_gap), id="cffi"),
        pytest.param(lambda: from_numba(first_gap), id="Numba"),
        pytest.param(lambda: LowLevelCallable(PROTOTYPE(first_gap)), id="SciPy of ctypes"),
        pytest.param(lambda: LowLevelCallable(from_cffi(first_gap)), id="SciPy of cffi"),
        lambda: capsule_named(b"double (double const *, double const *, Py_ssize_t, void *)"),
        lambda: capsule_named(b"double(const double* a,const double* b,intptr_t n,const float *data)"),
    ],
)
def test_every_provider_is_accepted_and_kept_alive(provide):
    model = NearestNeighbors(n_neighbors=2, metric=compiled(provide())).fit([[5, 0], [2, 9]])
    model.set_params(metric="euclidean")
    gc.collect()
    assert_array_equal(model.kneighbors([[1, 0]]), [[[1, 4]], [[1, 0]]])


@pytest.mark.parametrize(
    "provide",
    [
        lambda: CFUNCTYPE(c_float, ROW, ROW, c_ssize_t, c_void_p)(first_gap),
        lambda: CFUNCTYPE(None, ROW, ROW, c_ssize_t, c_void_p)(first_gap),
        lambda: CFUNCTYPE(c_double, POINTER(c_float), ROW, c_ssize_t, c_void_p)(first_gap),
        lambda: CFUNCTYPE(c_double, ROW, ROW, c_int16, c_void_p)(first_gap),
        lambda: CFUNCTYPE(c_double, ROW, ROW, c_ssize_t, c_double)(first_gap),
        lambda: CFUNCTYPE(c_double, ROW, ROW, c_ssize_t)(first_gap),
        lambda: from_cffi(first_gap, "double(float *, float *, intptr_t, void *)"),
        lambda: from_cffi(first_gap, "double(double *, double *, long double, void *)"),
        lambda: from_numba(first_gap, NUMBA_SIGNATURE.replace("(float64)", "(float32)")),
        lambda: LowLevelCallable(CFUNCTYPE(c_double, c_double)(abs)),
        lambda: capsule_named(b"double (double **, double *, intptr_t, void *)"),
        lambda: capsule_named(None),
    ],
)
def test_a_wrong_signature_is_refused(provide):
    with pytest.raises(TypeError, match=r"must have the signature.*declared as"):
        compiled(provide())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: compiled(first_gap), TypeError, "got function"),
        (lambda: compiled(12345), TypeError, "got int"),
        (lambda: compiled(np.zeros(1)), TypeError, "got ndarray"),
        (lambda: compiled("no_such_module:f"), ValueError, "Cannot import"),
        (lambda: compiled(PROTOTYPE()), ValueError, "null pointer"),
        (lambda: compiled(ctypes.pythonapi["Py_IsInitialized"]), TypeError, "Set restype and argtypes"),
        (lambda: compiled(ctypes.PYFUNCTYPE(c_double, ROW)(abs)), TypeError, "without the GIL"),
        (lambda: compiled(FIRST_GAP, data=[1.0]), TypeError, "data must be a NumPy array"),
        (lambda: compiled(FIRST_GAP, data=np.array([None])), TypeError, "plain values"),
        (lambda: compiled(FIRST_GAP, monotone="no"), TypeError, "monotone"),
        (lambda: pairwise(X, metric=FIRST_GAP), TypeError, r"compiled\(function\)"),
        (lambda: pairwise(X, metric=compiled(FIRST_GAP), scale=2), ValueError, "data="),
    ],
)
def test_misuse_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("data", [np.array([[1.0, 2], [3, 4]], order="F"), np.array([1, 2], ">f8")])
def test_data_is_read_in_c_order_and_native_byte_order(data):
    assert pairwise([[0]], metric=compiled(PROTOTYPE(second_value_of_data), data)) == 2


def test_a_low_level_callable_brings_its_user_data():
    data = np.array([1.0, 2.0])
    function = LowLevelCallable(PROTOTYPE(second_value_of_data), data.ctypes.data_as(c_void_p))
    assert pairwise([[0]], metric=compiled(function)) == 2
    with pytest.raises(ValueError, match="already carries"):
        compiled(function, data)


def test_data_lives_as_long_as_the_model():
    data = np.array([1.0, 2.0])
    reference = weakref.ref(data)
    model = NearestNeighbors(n_neighbors=1, metric=compiled(PROTOTYPE(second_value_of_data), data)).fit([[0]])
    model.set_params(metric="euclidean")
    del data
    gc.collect()
    assert reference() is not None
    assert model.kneighbors([[0]])[0] == 2
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "brute"])
@pytest.mark.parametrize(("leaf_size", "n_jobs"), [(1, 1), (None, 2)])
def test_a_monotone_distance_gives_the_same_answers_on_the_tree(
    weighted_manhattan, algorithm, leaf_size, n_jobs
):
    weights = np.array([2.0, 0.0, 0.5])
    metric = compiled(weighted_manhattan, weights, monotone=True)
    model = NearestNeighbors(
        n_neighbors=30, metric=metric, algorithm=algorithm, leaf_size=leaf_size, n_jobs=n_jobs
    )
    model.fit(X)
    every_distance = abs(QUERIES[:, None] - X) @ weights
    distances, rows = model.kneighbors(QUERIES)
    assert_array_equal(rows, np.argsort(every_distance, axis=1, kind="stable")[:, :30])
    assert_array_equal(distances, np.sort(every_distance, axis=1)[:, :30])
    within = model.radius_neighbors(QUERIES, 1.5, return_distance=False)
    assert [len(found) for found in within] == list((every_distance <= 1.5).sum(axis=1))


def test_the_tree_spares_most_calls_of_a_monotone_distance():
    calls = []
    counted = PROTOTYPE(lambda a, b, n, data: calls.append(n) or abs(a[0] - b[0]))
    model = NearestNeighbors(metric=compiled(counted, monotone=True), algorithm="kd_tree")
    model.fit(np.arange(20_000)[:, None])
    calls.clear()
    assert_array_equal(model.kneighbors([[700.2]])[1], [[700, 701, 699, 702, 698]])
    assert 0 < len(calls) < 2_000


def test_a_monotone_distance_refuses_nan():
    with pytest.raises(ValueError, match="row 1, column 0"):
        NearestNeighbors(metric=compiled(FIRST_GAP, monotone=True)).fit([[0], [np.nan]])


def test_a_function_given_by_name_is_pickled_with_its_data(module):
    module.function = PROTOTYPE(second_value_of_data)
    metric = compiled("my_distances:function", np.array([1.0, 2.0]), monotone=True)
    model = pickle.loads(pickle.dumps(NearestNeighbors(n_neighbors=1, metric=metric).fit([[0]])))
    assert model.metric.monotone
    assert model.kneighbors([[0]])[0] == 2


def test_a_cfunc_at_the_top_of_a_module_is_pickled(module):
    exec("def gap(a, b, n, data): return abs(a[0] - b[0])", vars(module))
    module.gap = from_numba(module.gap)
    assert pairwise([[1]], [[4]], pickle.loads(pickle.dumps(compiled(module.gap)))) == 3


@pytest.mark.parametrize("provide", [PROTOTYPE, from_cffi, from_numba])
def test_pickling_a_bare_pointer_says_why_it_cannot(provide):
    model = NearestNeighbors(metric=compiled(provide(first_gap))).fit(X)
    with pytest.raises(TypeError, match=r"address means nothing.*module:name"):
        pickle.dumps(model)


SCRIPT_WITH_A_CFUNC = f"""
import pickle, numba, cknn
from sklearn.model_selection import GridSearchCV

@numba.cfunc("{NUMBA_SIGNATURE}")
def gap(a, b, n, data):
    return abs(a[0] - b[0])

model = cknn.KNeighborsClassifier(1, metric=cknn.distances.compiled(gap))
X, y = [[0], [1], [8], [9]], [0, 0, 1, 1]
print(pickle.loads(pickle.dumps(model)).fit(X, y).predict([[7]]))
try:
    GridSearchCV(model, dict(n_neighbors=[1]), cv=2, n_jobs=2).fit(X, y)
except ValueError as error:
    print(error)
"""


def test_a_scripts_cfunc_is_pickled_and_worker_processes_say_what_to_do():
    pytest.importorskip("numba")
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT_WITH_A_CFUNC], capture_output=True, text=True, check=True
    )
    assert run.stdout.startswith("[1]")
    assert "Move the function into a module" in run.stdout
