import threading
import weakref

import numpy as np
import pytest

from cknn._threads import run, spans, thread_count, usable_cores


def test_tasks_run_at_once_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=30)

    def work(task):
        together.wait()
        return task * task

    assert run(work, range(6), threads=3) == [0, 1, 4, 9, 16, 25]


def test_a_worker_exception_cancels_the_rest_and_reaches_the_caller():
    cancelled, error, caller = threading.Event(), KeyError("mine"), threading.current_thread()

    def work(task):
        if threading.current_thread() is not caller:
            raise error
        assert cancelled.wait(30)

    with pytest.raises(KeyError) as raised:
        run(work, range(100), threads=2, cancel=cancelled.set)
    assert raised.value is error


def test_the_pool_keeps_nothing_alive():
    array = np.zeros(3)
    watcher = weakref.ref(array)
    run(array.__getitem__, range(3), threads=3)
    del array
    assert watcher() is None


@pytest.mark.parametrize(("count", "size"), [(0, 4), (1, 4), (10, 3), (7, 0)])
def test_spans_cover_the_range_once(count, size):
    pieces = [list(range(count))[span] for span in spans(count, size)]
    assert [item for piece in pieces for item in piece] == list(range(count))
    assert all(0 < len(piece) <= max(size, 1) for piece in pieces)


def test_n_jobs_counts_as_in_joblib(monkeypatch):
    cores = usable_cores()
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -1000, 5)] == [
        cores,
        cores,
        max(cores - 1, 1),
        1,
        5,
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 1
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)
    with pytest.raises(TypeError, match="n_jobs"):
        thread_count(1.5)
