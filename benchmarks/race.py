"""Time one workload on cknn and on every peer that has a chance of being the fastest."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import cknn
from benchmarks.data import Dataset, held_as
from benchmarks.oracle import check_answers
from benchmarks.peers import Peer, Query, contestants, fit_estimator
from benchmarks.results import Result
from benchmarks.timing import best_time, cold_time
from benchmarks.workloads import GROUP_TARGETS, Workload

# A peer is cut short once a probe shows that it would take this many times the best time so far.
HOPELESS = 2.5
# A peer within this factor of the best time so far, once warm, is timed again.
CLOSE = 1.3
WARM_UP_SECONDS = 0.1
PROBE_SECONDS = 0.03
MANY_ROWS = 500_000
PROBE_STRIDES = (16, 4)
# OpenMP and TBB threads spin for a while after a call, which would slow the next contestant.
PAUSE_SECONDS = 0.1
# A call that is shorter than this for the fastest peer has no target of its own.
SHORT_CALL_SECONDS = 1e-3

# A peer that was hopeless on warm arrays is not tried again on the same work in frames, or after a pause.
_contenders: dict[Workload, list[Peer]] = {}


def race(
    workload: Workload, seed: int, budget: float, peer_seconds: dict[str, float] | None = None
) -> Result:
    """cknn against the fastest peer. `peer_seconds` from an earlier run saves timing the peers again."""
    dataset = workload.load(seed)
    seconds, model, answers = time_cknn(workload, dataset, budget)
    check_answers(model, answers, dataset, workload)
    del model, answers
    peer_seconds = peer_seconds or time_peers(workload, dataset, budget)
    target = _target(workload, peer_seconds)
    return Result.against_fastest(workload.name, seconds, peer_seconds, target, workload.is_real)


def time_cknn(
    workload: Workload, dataset: Dataset, budget: float, **settings: Any
) -> tuple[float, Any, list]:
    """The seconds, the fitted model, and what each of its calls returned."""
    fit = partial(fit_estimator, "cknn", held_as(workload.holder, dataset.X), dataset.y, workload, **settings)
    batches = _batches(workload, dataset.queries)
    model = None if workload.times_fit else fit()

    def run() -> tuple[Any, list]:
        fitted = fit() if model is None else model
        return fitted, list(map(getattr(fitted, workload.method or "kneighbors"), batches))

    time.sleep(PAUSE_SECONDS)
    seconds, (fitted, answers) = best_time(run, budget)
    if workload.cold:
        seconds = cold_time(run)
    return seconds / _n_calls(workload), fitted, answers


def time_peers(workload: Workload, dataset: Dataset, budget: float) -> dict[str, float]:
    """The seconds of each peer that was not cut short."""
    seconds: dict[str, float] = {}
    alike = replace(workload, holder="array", cold=False, quick=False)
    peers = _contenders.get(alike) or contestants(workload)
    for peer in peers:
        time.sleep(PAUSE_SECONDS)
        best = min(seconds.values(), default=math.inf)
        if (taken := _time_peer(peer, workload, dataset, budget, best)) is not None:
            seconds[peer.name] = taken
    hopeless = HOPELESS * min(seconds.values())
    _contenders[alike] = [peer for peer in peers if seconds.get(peer.name, math.inf) < hopeless]
    if workload.cold:
        # A cold call is no quicker than a warm one, so a peer is left out once its warm time is beaten.
        warm, seconds = seconds, {}
        for peer in sorted(peers, key=lambda peer: warm.get(peer.name, math.inf)):
            if warm.get(peer.name, math.inf) < min(seconds.values(), default=math.inf):
                seconds[peer.name] = cold_time(partial(_run_peer, *_prepare(peer, workload, dataset)))
    return {name: taken / _n_calls(workload) for name, taken in seconds.items()}


def _prepare(peer: Peer, workload: Workload, dataset: Dataset) -> tuple[Callable[[], Query], list]:
    """The peer's fit, and the batches for what it returns."""
    if workload.holder == "array":
        fit = partial(peer.fit, peer.convert(dataset.X), dataset.y, workload)
        return fit, _batches(workload, peer.convert(dataset.queries))
    fit = partial(peer.fit_frame, held_as(workload.holder, dataset.X), dataset.y, workload)
    return fit, _batches(workload, dataset.queries)


def _run_peer(fit: Callable[[], Query], batches: list) -> list:
    return list(map(fit(), batches))


def _time_peer(peer: Peer, workload: Workload, dataset: Dataset, budget: float, best: float) -> float | None:
    """The peer's seconds, or None if a probe shows that it is far from the best time so far."""
    X, y, queries = dataset.X, dataset.y, peer.convert(dataset.queries)
    if peer.is_tree and best < math.inf and len(X) >= MANY_ROWS:
        # A large tree takes long to build. One of fewer rows builds no slower a row, and answers no slower.
        for stride in PROBE_STRIDES:
            fit_seconds, query = best_time(
                partial(peer.fit, peer.convert(X[::stride]), y[::stride], workload), 0
            )
            if workload.times_fit and fit_seconds > max(PROBE_SECONDS, CLOSE * best / stride):
                return None
            if _would_exceed(query, workload, queries, CLOSE * best):
                return None
    fit, batches = _prepare(peer, workload, dataset)
    fit_seconds, fitted = best_time(fit, 0)
    if _would_exceed(fitted, workload, queries, HOPELESS * best, workload.holder):
        return None
    query_seconds, _ = best_time(lambda: list(map(fitted, batches)), 0)
    first = query_seconds + workload.times_fit * fit_seconds
    if first > CLOSE * best + WARM_UP_SECONDS:
        return first
    budget = budget / 4 if first > HOPELESS * best else budget
    again, _ = best_time(lambda: list(map(fit() if workload.times_fit else fitted, batches)), budget)
    return min(first, again)


def _would_exceed(
    query: Query, workload: Workload, queries: np.ndarray, limit: float, holder: str = "array"
) -> bool:
    """Whether the queries would take longer than the limit, judged from ever more of them."""
    if not workload.method or workload.batch or limit == math.inf:
        return False
    count, previous = 4, math.inf
    while count <= len(queries) / 3:
        seconds, _ = best_time(partial(query, held_as(holder, queries[:count])), 0)
        if seconds > max(PROBE_SECONDS, 2 * previous):
            # The slope leaves out each call's fixed cost.
            return (seconds - previous) / (0.75 * count) * len(queries) > limit
        count, previous = 4 * count, seconds
    return False


def _batches(workload: Workload, queries: np.ndarray) -> list:
    batches = np.array_split(queries, _n_calls(workload)) if workload.method else []
    return [held_as(workload.holder, batch) for batch in batches]


def _n_calls(workload: Workload) -> int:
    return workload.n_queries // workload.batch if workload.batch else 1


def _target(workload: Workload, peer_seconds: dict[str, float]) -> float | None:
    fastest = min(peer_seconds.values())
    if fastest < SHORT_CALL_SECONDS:
        return None
    if workload.group.endswith("scan") and cknn.build_info()["simd"] == "avx2":
        # The peers may still use AVX-512: the aim is to be level with intelex and twice the others.
        allowed = min(taken / (1 if "intelex" in name else 2) for name, taken in peer_seconds.items())
        return fastest / allowed
    return GROUP_TARGETS[workload.group]
