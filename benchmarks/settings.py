"""cknn against itself: what "auto" chooses, and what a second thread gains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.data import Dataset
from benchmarks.race import time_cknn
from benchmarks.results import Result
from benchmarks.workloads import Workload

AUTO_TARGET = 1 / 1.25
LONG_CALL_SECONDS = 0.05
LONG_CALL_THREAD_TARGET = 1.7
# Two threads must never lose, give or take the noise of a timing.
SHORT_CALL_THREAD_TARGET = 0.95
PROBE_QUERIES = 256
HOPELESS = 8


def compare_settings(workload: Workload, seed: int, budget: float) -> Iterator[Result]:
    dataset = workload.load(seed)
    if workload.method:
        yield _compare_algorithms(workload, dataset, budget)
    one, two = (time_cknn(workload, dataset, budget, n_jobs=n_jobs)[0] for n_jobs in (1, 2))
    target = LONG_CALL_THREAD_TARGET if one > LONG_CALL_SECONDS else SHORT_CALL_THREAD_TARGET
    yield Result(f"two threads, {workload.name}", two, "one thread", one, target)


def _compare_algorithms(workload: Workload, dataset: Dataset, budget: float) -> Result:
    if not workload.batch:
        # Choosing is part of fit, so fit is timed too.
        workload = replace(workload, call=f"fit+{workload.method}")
    seconds, model, _ = time_cknn(workload, dataset, budget)
    probe = dataset._replace(queries=dataset.queries[:PROBE_QUERIES])
    forced = {}
    for algorithm in ("kd_tree", "brute"):
        if algorithm != model.algorithm_ and workload.n_queries >= 8 * PROBE_QUERIES and not workload.batch:
            probed, _, _ = time_cknn(replace(workload, call=workload.method), probe, 0, algorithm=algorithm)
            if probed * workload.n_queries / PROBE_QUERIES > max(1.0, HOPELESS * seconds):
                continue
        forced[algorithm] = time_cknn(workload, dataset, budget, algorithm=algorithm)[0]
    return Result.against_fastest(f"auto ({model.algorithm_}), {workload.name}", seconds, forced, AUTO_TARGET)
