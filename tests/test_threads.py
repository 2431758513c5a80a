import threading
import time
import weakref

import numpy as np
import pytest

from cknn import _threads
from cknn._machine import core_quota, usable_cores
from cknn._threads import run, spans, thread_count


def test_tasks_run_at_once_and_results_keep_their_order():
    together = threading.Barrier(3, timeout=30)

    def work(task):
        together.wait()
        return task * task

    assert run(work, range(6), threads=3) == [0, 1, 4, 9, 16, 25]


def test_a_worker_exception_cancels_the_rest_and_reaches_the_caller():
    cancelled, error, caller = threading.Event(), KeyError("mine"), threading.get_ident()

    def work(task):
        if threading.get_ident() != caller:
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
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -1000, 3)] == [
        cores,
        cores,
        max(cores - 1, 1),
        1,
        3,
    ]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count(None) == 1
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)
    with pytest.raises(TypeError, match="n_jobs"):
        thread_count(1.5)


def test_the_pool_is_bounded_and_its_idle_threads_end():
    seen = set()
    run(lambda _: seen.add(threading.get_ident()) or time.sleep(0.001), range(300), thread_count(1000))
    assert 1 < len(seen) <= _threads.MOST_THREADS
    for _ in range(600):
        if _threads._helpers:
            time.sleep(0.05)
    assert not _threads._helpers
    assert run(abs, [-1, -2, -3], 3) == [1, 2, 3]


def test_python_cpu_count_limits_the_cores(monkeypatch):
    monkeypatch.setenv("PYTHON_CPU_COUNT", "1")
    assert usable_cores() == 1


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {"cpu.max": "max 100", "a/cpu.max": "250 100", "a/b/cpu.max": "800 100"}, 3),
        ("0::/", {"cpu.max": "100 100"}, 1),
        ("0::/a", {"a/cpu.max": "max 100", "b/cpu.max": "100 100"}, np.inf),
        ("4:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "200", "cpu/a/cpu.cfs_period_us": "100"}, 2),
        ("4:cpu:/docker/x", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, np.inf),
    ],
)
def test_the_tightest_quota_of_nested_control_groups_counts(membership, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert core_quota(str(tmp_path)) == expected
