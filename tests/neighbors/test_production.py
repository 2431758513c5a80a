"""Threads, fork, Ctrl-C and memory. What would disturb the test run happens in a process of its own."""

import os
import platform
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cknn import KNeighborsClassifier, NearestNeighbors

MB = 2**20

measures_memory = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's memory accounts, undisturbed by a sanitizer",
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PREAMBLE = """
import os, signal, sys, threading, time
import numpy as np
from cknn import *

rng = np.random.default_rng(0)

def memory(field):
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith(field))

def peak_during(call):
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before = memory("VmRSS")
    result = call()
    return memory("VmHWM") - before, result
"""


@pytest.fixture
def run(tmp_path):
    def run_script(script):
        # glibc then gives large blocks back when they are freed, so that resident memory is live memory.
        environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "131072"}
        command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=600, cwd=tmp_path, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return run_script


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_eight_threads_see_the_old_model_or_the_new_one(algorithm):
    rng = np.random.default_rng(0)
    queries = rng.integers(0, 9, (300, 4))
    old = rng.integers(0, 9, (3000, 4)), rng.integers(0, 3, 3000)
    new = rng.integers(0, 9, (200, 4)), rng.integers(5, 50, 200)
    more = rng.integers(0, 9, (500, 4)), rng.integers(0, 60, 500)
    model = KNeighborsClassifier(algorithm=algorithm, include_ties=True, n_jobs=2)
    steps = [lambda: model.fit(*old), lambda: model.fit(*new), lambda: model.partial_fit(*more)]
    allowed = [step().predict_proba(queries) for step in steps]
    stop = threading.Event()

    def query(size):
        while not stop.is_set():
            found = model.predict_proba(queries[:size])
            assert any(np.array_equal(found, shares[:size]) for shares in allowed)

    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(query, size) for size in (1, 1, 2, 16, 17, 100, 300, 300)]
        try:
            for step in steps * 8:
                step()
        finally:
            stop.set()
        for reader in readers:
            reader.result()


def test_an_error_in_a_weights_function_reaches_the_caller_from_any_thread():
    def refuse(distances):
        raise ZeroDivisionError("mine")

    X = np.random.default_rng(0).random((50_000, 3))
    model = KNeighborsClassifier(1, weights=refuse, n_jobs=4).fit(X, np.arange(50_000) % 3)
    with pytest.raises(ZeroDivisionError, match="mine"):
        model.predict(X)
    assert_array_equal(model.set_params(weights="uniform").predict(X), np.arange(50_000) % 3)


@posix_only
def test_a_child_forked_after_a_threaded_query_can_query(run):
    script = """
        X = rng.random((100_000, 3))
        model = KNeighborsClassifier(n_jobs=2).fit(X, rng.integers(0, 3, len(X)))
        expected = model.predict(X)
        child = os.fork()
        if child == 0:
            signal.alarm(60)
            os._exit(0 if (model.predict(X) == expected).all() else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert run(script) == ["0"]


@posix_only
def test_a_child_forked_during_another_threads_partial_fit_can_append(run):
    script = """
        entered = threading.Event()

        class Stalling:
            def __array__(self, dtype=None, copy=None):
                entered.set()
                time.sleep(600)

        model = NearestNeighbors().fit([[0]])
        threading.Thread(target=model.partial_fit, args=[Stalling()], daemon=True).start()
        entered.wait()
        child = os.fork()
        if child == 0:
            signal.alarm(20)
            os._exit(model.partial_fit([[1]]).n_samples_fit_)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(script) == ["2"]


def test_the_estimators_and_the_plots_are_reached_as_in_other_libraries(run):
    script = """
        import cknn
        from cknn.neighbors import KNeighborsClassifier as FromItsPackage
        print(FromItsPackage is KNeighborsClassifier, cknn.plot.roc.__name__, hasattr(cknn, "plots"))
    """
    assert run(script) == ["True", "roc", "False"]


@pytest.mark.parametrize("is_warm", [False, True])
def test_queries_are_answered_in_a_greenlet_when_gevent_patches_after_the_import(run, is_warm):
    pytest.importorskip("gevent")
    script = f"""
        X = rng.random((50_000, 3))
        model = NearestNeighbors(n_neighbors=1, n_jobs={1 + is_warm}).fit(X)
        model.set_params(n_jobs=3, verbose=True)
        import faulthandler, gevent.monkey
        faulthandler.dump_traceback_later(60, exit=True)
        gevent.monkey.patch_all()
        calls = [gevent.spawn(model.kneighbors, X) for _ in range(3)]
        print(all((call.get()[1].ravel() == np.arange(len(X))).all() for call in calls))
    """
    assert run(script) == ["True"]


@measures_memory
@pytest.mark.parametrize("method", ["radius_neighbors", "radius_neighbors_graph"])
def test_a_result_that_cannot_fit_is_refused_early_with_its_size(run, method):
    script = f"""
        model = NearestNeighbors(radius=2).fit(rng.random((1_000_000, 3)))

        def call():
            try:
                model.{method}()
            except MemoryError as error:
                return str(error)

        peak, message = peak_during(call)
        print(peak, message)
    """
    peak, *message = run(script)
    assert int(peak) < 400 * MB
    assert {"16,000.0", "12,000.0"} & set(message)


@measures_memory
@pytest.mark.parametrize(
    ("shape", "call", "pair_bytes"),
    [
        ((4_000_000, 1), "radius_neighbors(X[:2], 9)[1]", 16),
        ((4_000_000, 1), "radius_neighbors(X[:2], 9, return_distance=False)", 8),
        ((500_000, 2), "kneighbors_graph(None, 40)", 12),
        ((500_000, 2), "kneighbors_graph(X, 40, 'distance')", 12),
        ((500_000, 2), "radius_neighbors_graph(X, 0.005, 'distance')", 12),
    ],
)
def test_lists_and_graphs_take_at_most_their_output_and_64_mb_a_thread(run, shape, call, pair_bytes):
    script = f"""
        import scipy.sparse
        X = rng.random({shape})
        model = NearestNeighbors(n_jobs=1).fit(X)
        peak, found = peak_during(lambda: model.{call})
        print(peak - {pair_bytes} * (found.nnz if hasattr(found, "nnz") else sum(map(len, found))))
    """
    assert int(*run(script)) <= 64 * MB


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64", reason="sets x86's mode by glibc"
)
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_subnormal_rows_survive_a_library_that_flushes_them_to_zero(run, algorithm):
    script = f"""
        import ctypes, pickle
        X = (rng.random((30_000, 8)) * 1e-40).astype("f4")

        def answers():
            model = KNeighborsRegressor(algorithm="{algorithm}", n_jobs=2).fit(X[:20_000], X[:20_000, 0])
            model = pickle.loads(pickle.dumps(model.partial_fit(X[20_000:], X[20_000:, 0])))
            found = [*model.kneighbors(X[:2000]), *model.kneighbors(X[:1]), model.predict(X[:1])]
            return [each.tobytes() for each in (*found, distances.pairwise(X[:9]))]

        expected = answers()
        time.sleep(0.5)  # New threads inherit the mode.
        libm, mode = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(mode)
        mode[7] |= 0x8040
        libm.fesetenv(mode)
        print((X * 2).any(), answers() == expected, (X * 2).any())
    """
    assert run(script) == ["False", "True", "False"]


LONG_CALLS = {
    "scan": ("rng.random((200_000, 64), 'f4')", "{'algorithm': 'brute', 'p': 2.5}"),
    "tree": ("rng.random((200_000, 32), 'f4')", "{'algorithm': 'kd_tree'}"),
    "ties": ("np.zeros((500_000, 1))", "{'include_ties': True}"),
}


@posix_only
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_query_of_many_minutes_and_the_model_still_works(run, name):
    table, options = LONG_CALLS[name]
    script = f"""
        X = {table}
        model = KNeighborsClassifier(n_jobs=2, **{options}).fit(X, np.arange(len(X)) % 3)
        before = model.predict_proba(X[:2])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(30)  # ends the process if the query goes on
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.predict(X)
        except KeyboardInterrupt:
            print((model.predict_proba(X[:2]) == before).all())
    """
    assert run(script) == ["True"]


@posix_only
def test_ctrl_c_in_a_fit_leaves_the_old_model(run):
    script = """
        X = rng.random((4_000_000, 3))
        model = NearestNeighbors(algorithm="kd_tree").fit(X[:10])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            model.fit(X)
        except KeyboardInterrupt:
            print(model.n_samples_fit_, model.kneighbors(X[3:4])[1][0, 0])
    """
    assert run(script) == ["10", "3"]


@measures_memory
def test_running_out_of_memory_raises_memory_error(run):
    script = """
        import resource
        X = rng.random((40_000, 2))
        model = NearestNeighbors(n_jobs=2).fit(X)
        classifier = KNeighborsClassifier().fit(X, np.arange(len(X)))
        expected = model.kneighbors(X)[1]
        huge = np.broadcast_to(X[:, :1], (len(X), 40_000))
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + 2**28, resource.RLIM_INFINITY))
        for call in (
            lambda: model.fit(huge),
            lambda: model.partial_fit(np.broadcast_to(X[0], (10**8, 2))),
            lambda: model.kneighbors(X, 40_000),
            lambda: model.radius_neighbors(X, 9),
            lambda: classifier.predict_proba(X),
        ):
            try:
                call()
            except MemoryError:
                print((model.kneighbors(X)[1] == expected).all())
    """
    assert run(script) == ["True"] * 5


@measures_memory
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(
    ("dtype", "shape"), [("f8", (1_000_000, 2)), ("f4", (1_000_000, 1)), ("u1", (100_000, 64))]
)
def test_a_model_takes_at_most_twice_its_rows_and_32_bytes_each(run, algorithm, dtype, shape):
    script = f"""
        X = (200 * rng.random({shape})).astype("{dtype}")
        y = rng.integers(0, 3, len(X))
        model = KNeighborsClassifier(algorithm="{algorithm}")
        model.fit(X[:20_000], y[:20_000]).predict(X[:50])
        before = memory("VmRSS")
        model.fit(X, y).predict(X[:50])
        print(memory("VmRSS") - before, 2 * X.size * max(4, X.itemsize) + 32 * len(X))
    """
    taken, limit = map(int, run(script))
    assert taken <= limit


@measures_memory
@pytest.mark.parametrize(
    ("training", "options", "queries"),
    [
        ("rng.random((100, 16))", "{}", "rng.integers(0, 2, (2_000_000, 16), 'u1')"),
        ("rng.random((50, 1))", "{'n_neighbors': 1}", "np.zeros((20_000_000, 1), 'u1')"),
        ("rng.random((2000, 2))", "{'n_neighbors': 500, 'weights': 'distance'}", "rng.random((20_000, 2))"),
        ("np.zeros((1_000_000, 1))", "{'include_ties': True}", "np.zeros((24, 1))"),
        ("rng.random((400_000, 1))", "{'n_neighbors': 400_000}", "np.zeros((16, 1))"),
        ("rng.random((50, 200))", "{}", "[[0.5] * 200] * 60_000"),
    ],
    ids=["bytes", "long batch", "large k", "a million ties", "few queries of huge k", "lists"],
)
def test_a_query_takes_at_most_its_output_and_64_mb_a_thread(run, training, options, queries):
    script = f"""
        X, queries = {training}, {queries}
        model = KNeighborsClassifier(n_jobs=1, **{options}).fit(X, np.arange(len(X)) % 2 == 0)
        peak, labels = peak_during(lambda: model.predict(queries))
        print(peak - labels.nbytes)
    """
    assert int(*run(script)) <= 64 * MB


@pytest.mark.slow
@measures_memory
def test_100_000_cycles_leak_nothing(run):
    script = """
        X, y = rng.integers(0, 3, (40, 2)), np.array(["a", "b"] * 20, object)

        def cycle(count):
            for number in range(count):
                model = KNeighborsClassifier(algorithm=("kd_tree", "brute")[number % 2], n_neighbors=3)
                model.fit(X, y).predict(X[: 1 + number % 20])
                if number % 15 == 0:
                    model.partial_fit(X[:2], y[:2], sample_weight=[0, 2])
                    model.set_params(include_ties=True).predict_proba(X)
                    KNeighborsRegressor().fit(X, X).predict(None, return_std=True)
                    NearestNeighbors().fit(X).radius_neighbors(X[:3])
            return memory("VmRSS"), sys.getrefcount(X) + sys.getrefcount(y)

        before, after = cycle(5000), cycle(100_000)
        print(after[0] - before[0], after[1] - before[1])
    """
    grown, references = map(int, run(script))
    assert grown < MB  # The smallest allocation, lost once a cycle, would be 1.6 MB.
    assert references == 0


@pytest.mark.slow
@pytest.mark.skipif(os.environ.get("CKNN_HUGE_TESTS") != "1", reason="takes 18 GB: set CKNN_HUGE_TESTS=1")
@pytest.mark.parametrize("method", ["predict_proba", "kneighbors"])
def test_an_output_of_more_than_2_to_the_31_entries(method):
    width = 2**15 if method == "predict_proba" else 32
    rows = np.arange(width)
    queries = (np.arange(2**31 // width + 1000, dtype="i4") % width)[:, None]
    if method == "predict_proba":
        shares = KNeighborsClassifier(1).fit(rows[:, None], rows).predict_proba(queries)
        assert shares.size > 2**31
        assert (shares[np.arange(len(queries)), queries[:, 0]] == 1).all()
        assert np.count_nonzero(shares[-2000:]) == 2000
    else:
        model = NearestNeighbors(n_neighbors=width).fit(rows[:, None])
        found = model.kneighbors(queries, return_distance=False)
        assert found.size > 2**31
        assert_array_equal(found[-2000:], model.kneighbors(queries[-2000:])[1])
        assert (found[:, 0] == queries[:, 0]).all()
