"""Share tasks that release the GIL among plain threads. OpenMP is avoided because it hangs after fork."""

import numbers
import os

# Bound once, so that a lock and a thread are of one kind whether gevent patches them before or after.
from _thread import allocate_lock, start_new_thread
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from cknn._float_mode import StandardFloats
from cknn._machine import usable_cores

MOST_THREADS = 4 * (os.cpu_count() or 1)
# Idle threads end, as Python warns about every fork of a process that has any.
IDLE_SECONDS = 0.25

# How many threads the search that runs in this one may use, because its call has no other work for them.
lent_threads = ContextVar("lent_threads", default=1)


def thread_count(n_jobs: object) -> int:
    """How many threads `n_jobs` asks for. -1 is all usable cores, -2 all but one, and so on."""
    if n_jobs is None:
        return usable_cores()
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, numbers.Integral):
        raise TypeError(f"n_jobs must be a whole number or None, not {n_jobs!r}.")
    count = int(n_jobs)
    if count == 0:
        raise ValueError("n_jobs must not be 0: use None for all cores, or 1 for one thread.")
    return min(count, MOST_THREADS) if count > 0 else max(usable_cores() + 1 + count, 1)


def _far_apart(count: int, threads: int) -> list[int]:
    """The numbers below `count`, last first, in an order that keeps neighbours from running together.

    Neighbouring tasks write to the same fresh huge page, and each thread that meets one has it cleared.
    """
    stretch = -(-count // threads)
    return [number for first in range(stretch) for number in range(first, count, stretch)][::-1]


class _Job[Task, Result]:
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
        self.helping: list[Any] = []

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

    def help(self, then: Callable[[], None]) -> None:
        """`then` runs before the caller can go on, so that its next job finds this thread idle."""
        with (busy := allocate_lock()), StandardFloats():
            self.helping.append(busy)
            self.take_part()
            then()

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


class _Helper:
    """A thread that takes part in one job after another, and ends when none comes."""

    def __init__(self, job: _Job) -> None:
        self.job: _Job | None = job
        self.invitation = allocate_lock()
        self.invitation.acquire()

    def serve(self) -> None:
        while self.job is not None:
            self.job.help(self.rest)
            if not self.invitation.acquire(timeout=IDLE_SECONDS):
                try:
                    _idle.remove(self)
                except ValueError:  # A caller has just picked this thread.
                    self.invitation.acquire()
        _helpers.discard(self)

    def rest(self) -> None:
        self.job = None
        _idle.append(self)


_helpers: set[_Helper] = set()
_idle: list[_Helper] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.clear)
    os.register_at_fork(after_in_child=_idle.clear)


def _invite(job: _Job) -> None:
    """Wake or start a helper. If there can be no more, as at interpreter exit, the caller does the work."""
    try:
        helper = _idle.pop()
    except IndexError:
        if len(_helpers) < MOST_THREADS:
            _helpers.add(helper := _Helper(job))
            try:
                start_new_thread(helper.serve, ())
            except RuntimeError:
                _helpers.discard(helper)
    else:
        helper.job = job
        helper.invitation.release()


def run[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`work` of each task, in order. The first exception in any thread calls `cancel`, and is raised."""
    if threads == 1 or len(tasks) < 2:
        return [work(task) for task in tasks]
    job = _Job(work, tasks, threads, cancel)
    for _ in range(min(threads, len(tasks)) - 1):
        _invite(job)
    return job.finish()


def spans(count: int, size: int) -> list[slice]:
    """Slices of nearly equal length, at most `size`, that cover range(count)."""
    n_spans = -(-count // max(size, 1))
    return [slice(count * span // n_spans, count * (span + 1) // n_spans) for span in range(n_spans)]
