"""Data that grows, and data spread over Dask workers."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_array_equal

import cknn
from benchmarks.data import generate
from benchmarks.results import Result
from benchmarks.timing import best_time


def partial_fit(seed: int) -> Iterator[Result]:
    X, y, queries = generate("uniform", 1_000_000, 3, 100_000, seed=seed)
    single_rows = np.split(queries[:1000], 1000)

    def grow() -> cknn.KNeighborsClassifier:
        model = cknn.KNeighborsClassifier()
        for rows, labels, query in zip(np.split(X, 1000), np.split(y, 1000), single_rows, strict=True):
            model.partial_fit(rows, labels).predict(query)
        return model

    def fit_once() -> cknn.KNeighborsClassifier:
        model = cknn.KNeighborsClassifier().fit(X, y)
        for query in single_rows:
            model.predict(query)
        return model

    seconds, grown = best_time(grow, 2.0)
    fit_seconds, fresh = best_time(fit_once)
    yield Result(
        "1k appends of 1kx3, a query after each", seconds, "one fit and the queries", fit_seconds, 0.1
    )
    seconds, found = best_time(partial(grown.kneighbors, queries))
    fresh_seconds, expected = best_time(partial(fresh.kneighbors, queries))
    assert_array_equal(found, expected)
    yield Result("the grown model, 1Mx3 q=100k", seconds, "a fresh model", fresh_seconds, 0.5)


def dask(seed: int) -> Iterator[Result]:
    import dask.array as da
    import psutil
    from dask.distributed import Client, LocalCluster, wait

    from cknn.distributed import DaskKNeighborsClassifier

    rng = da.random.default_rng(seed)
    X = rng.standard_normal((1_000_000, 64), dtype=np.float32, chunks=(250_000, 64))
    y = rng.integers(10, size=1_000_000, chunks=250_000)
    queries = np.random.default_rng(seed).standard_normal((10_000, 64), dtype=np.float32)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        X_on_workers, y_on_workers = client.persist([X, y])
        wait([X_on_workers, y_on_workers])
        before = psutil.Process().memory_info().rss
        model = DaskKNeighborsClassifier()
        seconds, labels = best_time(lambda: model.fit(X_on_workers, y_on_workers).predict(queries), 8.0)
        growth = psutil.Process().memory_info().rss - before
    print(f"The client grew by {growth / 1e6:.0f} MB, for {X.nbytes / 1e6:.0f} MB of rows.", file=sys.stderr)
    rows, classes = X.compute(), y.compute()
    local = cknn.KNeighborsClassifier(n_jobs=2)
    local_seconds, expected = best_time(lambda: local.fit(rows, classes).predict(queries), 6.0)
    assert_array_equal(labels, expected)
    yield Result(
        "two one-thread workers, 1Mx64 q=10k", seconds, "two threads in process", local_seconds, 1 / 1.5
    )
