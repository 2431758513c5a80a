"""The estimators on Dask, on two local workers of one thread each."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal

import cknn
from benchmarks.results import Result
from benchmarks.timing import best_time


@contextmanager
def _two_workers() -> Iterator[Any]:
    from dask.distributed import Client, LocalCluster

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        yield client


def _fitted_by_place(n_rows: int, seed: int) -> tuple[Any, Any, Any]:
    """On 16 partitions, which are the cells of a 4 x 4 grid under a unit cube. With X and y."""
    import dask.array as da

    from cknn.distributed import DaskKNeighborsClassifier

    rng = da.random.default_rng(seed)
    corners, sides = np.array(list(np.ndindex(4, 4, 1))), np.array([0.25, 0.25, 1])
    cells = [(rng.random((n_rows // 16, 3), chunks=-1) + corner) * sides for corner in corners]
    X, y = da.concatenate(cells), rng.integers(10, size=n_rows, chunks=n_rows // 16)
    return DaskKNeighborsClassifier().fit(X, y), X, y


def dask_scan(seed: int) -> Iterator[Result]:
    import dask.array as da
    import psutil
    from dask.distributed import wait

    from cknn.distributed import DaskKNeighborsClassifier

    rng = da.random.default_rng(seed)
    X = rng.standard_normal((1_000_000, 64), dtype=np.float32, chunks=(250_000, 64))
    y = rng.integers(10, size=1_000_000, chunks=250_000)
    queries = np.random.default_rng(seed).standard_normal((10_000, 64), dtype=np.float32)
    with _two_workers() as client:
        X_on_workers, y_on_workers = client.persist([X, y])
        wait([X_on_workers, y_on_workers])
        before = psutil.Process().memory_info().rss
        model = DaskKNeighborsClassifier()
        seconds, labels = best_time(lambda: model.fit(X_on_workers, y_on_workers).predict(queries), 11.0)
        growth = psutil.Process().memory_info().rss - before
    print(f"The client grew by {growth / 1e6:.0f} MB, for {X.nbytes / 1e6:.0f} MB of rows.", file=sys.stderr)
    rows, classes = X.compute(), y.compute()
    local = cknn.KNeighborsClassifier(n_jobs=2)
    local_seconds, expected = best_time(lambda: local.fit(rows, classes).predict(queries), 7.5)
    assert_array_equal(labels, expected)
    yield Result(
        "two one-thread workers, 1Mx64 q=10k", seconds, "two threads in process", local_seconds, 1 / 1.3
    )


def dask_by_place(seed: int) -> Iterator[Result]:
    import dask

    queries = np.random.default_rng(seed).random((500_000, 3))
    with _two_workers():
        model, X, y = _fitted_by_place(1_600_000, seed)
        seconds, labels = best_time(partial(model.predict, queries), 3.0)
        model._model = model._model._replace(training=model._model.training._replace(boxes=None))
        unskipped_seconds, _ = best_time(partial(model.predict, queries), 3.0)
        local = cknn.KNeighborsClassifier(n_jobs=2).fit(*dask.compute(X, y, optimize_graph=False))
    local_seconds, expected = best_time(partial(local.predict, queries), 0.5)
    assert_array_equal(labels, expected)
    name = "16 partitions by place, 1.6Mx3 q=500k"
    yield Result(name, seconds, "visiting every partition", unskipped_seconds, 4)
    yield Result(name, seconds, "two threads in process", local_seconds, None)


def dask_own_rows(seed: int) -> Iterator[Result]:
    def time_of(n_rows: int) -> float:
        model = _fitted_by_place(n_rows, seed)[0]
        return best_time(lambda: model.predict(None).compute(), 1.5)[0]

    with _two_workers():
        few, many = time_of(400_000), time_of(4_000_000)
    yield Result("predict(None) on Dask, 4Mx3", many, "ten times that of 400k rows", 10 * few, 1 / 1.3)
