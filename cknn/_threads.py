"""Share tasks that release the GIL among plain threads. OpenMP is avoided because it hangs after fork."""

import contextlib
import functools
import math
import numbers
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

# Version 2 of Linux control groups keeps "quota period" in one file, and version 1 in two.
_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


@functools.cache
def _container_quota() -> float:
    for paths in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):
            words = []
            for path in paths:
                with open(path) as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def usable_cores() -> int:
    """The cores that this process may use, by affinity, container quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        cores = min(cores, int(requested))
    return int(min(cores, _container_quota()))


def thread_count(n_jobs: object) -> int:
    """How many threads `n_jobs` asks for. -1 is all usable cores, -2 all but one, and so on."""
    if n_jobs is None:
        return usable_cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral):
        raise TypeError(f"n_jobs must be a whole number or None, not {n_jobs!r}.")
    count = int(n_jobs)
    if count == 0:
        raise ValueError("n_jobs must not be 0: use None for all cores, or 1 for one thread.")
    return count if count > 0 else max(usable_cores() + 1 + count, 1)


def _far_apart(count: int, threads: int) -> list[int]:
    """The numbers below `count`, last first, in an order that keeps neighbours from running together.

    Neighbouring tasks write to the same fresh huge page, and each thread that meets one has it cleared.
    """
    stretch = -(-count // threads)
    return [number for first in range(stretch) for number in range(first, count, stretch)][::-1]


class _Job(Generic[Task, Result]):
    """Tasks that any thread may claim. The caller works too, so a busy pool delays nobody."""

    def __init__(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], threads: int, cancel: Callable[[], None]
    ) -> None:
        self.work: Any = work
        self.tasks = tasks
        self.cancel = cancel
        self.results: list[Any] = [None] * len(tasks)
        self.errors: list[BaseException] = []
        self.unclaimed = _far_apart(len(tasks), threads)
        self.helping: list[threading.Lock] = []

    def take_part(self) -> None:
        try:
            while not self.errors:
                try:
                    number = self.unclaimed.pop()
                except IndexError:
                    return
                self.results[number] = self.work(self.tasks[number])
        except BaseException as error:
            self.fail(error)

    def help(self) -> None:
        with (busy := threading.Lock()):
            self.helping.append(busy)
            self.take_part()

    def fail(self, error: BaseException) -> None:
        self.errors.append(error)
        self.cancel()

    def finish(self) -> list[Result]:
        try:
            self.take_part()
            for busy in self.helping:
                with busy:
                    pass
            if self.errors:
                raise self.errors[0]
            return self.results
        except BaseException:
            self.cancel()
            raise
        finally:
            # The pool may hold this job for a while yet, and must not keep the caller's arrays alive.
            self.unclaimed.clear()
            self.work, self.tasks, self.results, self.errors = None, (), [], []


class _Pool:
    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.threads: list[threading.Thread] = []

    def serve(self) -> None:
        while True:
            self.jobs.get().help()

    def invite(self, job: _Job, helpers: int) -> None:
        # When no more threads can start, as at interpreter exit, the caller does the work itself.
        with contextlib.suppress(RuntimeError):
            while len(self.threads) < helpers:
                thread = threading.Thread(target=self.serve, name="cknn", daemon=True)
                thread.start()
                self.threads.append(thread)
        for _ in range(min(helpers, len(self.threads))):
            self.jobs.put(job)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_threads)


def run(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`work` of each task, in order. The first exception in any thread calls `cancel`, and is raised."""
    if threads == 1 or len(tasks) < 2:
        return [work(task) for task in tasks]
    job = _Job(work, tasks, threads, cancel)
    _pool.invite(job, min(threads, len(tasks)) - 1)
    return job.finish()


def spans(count: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most `size`, that cover range(count)."""
    n_spans = -(-count // max(size, 1))
    return [slice(count * span // n_spans, count * (span + 1) // n_spans) for span in range(n_spans)]
