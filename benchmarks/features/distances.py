"""Users' own distances, cosine and haversine."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from benchmarks.data import generate
from benchmarks.peers import is_installed
from benchmarks.race import PAUSE_SECONDS
from benchmarks.results import Result
from benchmarks.timing import best_time

K = 10


def python_manhattan(a: np.ndarray, b: np.ndarray) -> float:
    return np.abs(a - b).sum()


@cache
def numba_manhattan() -> Any:
    from numba import cfunc

    @cfunc("float64(CPointer(float64), CPointer(float64), intp, voidptr)")
    def manhattan(a: Any, b: Any, n: int, data: Any) -> float:
        total = 0.0
        for column in range(n):
            total += abs(a[column] - b[column])
        return total

    return manhattan


def time_search(estimator: type, X: np.ndarray, queries: np.ndarray, **settings: Any) -> tuple[float, Any]:
    """The seconds of fit plus query, and the distances and rows."""
    time.sleep(PAUSE_SECONDS)
    return best_time(lambda: estimator(n_neighbors=K, **settings).fit(X).kneighbors(queries), 2.0)


def own_distance(seed: int) -> Iterator[Result]:
    from sklearn.neighbors import NearestNeighbors

    X, _, queries = generate("normal", 20_000, 8, 50, seed=seed)
    peers = {
        f"scikit-learn {algorithm}": time_search(
            NearestNeighbors, X, queries, metric=python_manhattan, algorithm=algorithm
        )
        for algorithm in ("brute", "ball_tree")
    }
    fastest = min(peers, key=lambda peer: peers[peer][0])
    for kind, metric, rival, target in (
        ("compiled", cknn.distances.compiled(numba_manhattan()), fastest, 100),
        ("Python", python_manhattan, "scikit-learn brute", 1),
    ):
        seconds, (_, rows) = time_search(cknn.NearestNeighbors, X, queries, metric=metric)
        peer_seconds, (_, expected) = peers[rival]
        assert_array_equal(rows, expected)
        yield Result(
            f"{kind} distance, 20kx8 q=50", seconds, f"{rival}, Python function", peer_seconds, target
        )


def monotone(seed: int) -> Iterator[Result]:
    X, _, queries = generate("uniform", 200_000, 3, 5_000, seed=seed)
    (seconds, found), (scan_seconds, expected) = (
        time_search(
            cknn.NearestNeighbors,
            X,
            queries,
            metric=cknn.distances.compiled(numba_manhattan(), monotone=vouched),
        )
        for vouched in (True, False)
    )
    assert_array_equal(found, expected)
    yield Result("monotone distance, 200kx3 q=5k", seconds, "the same on the scan", scan_seconds, 30)


def _faiss_cosine(X: np.ndarray, queries: np.ndarray) -> Any:
    import faiss

    unit_rows, unit_queries = X.copy(), queries.copy()
    faiss.normalize_L2(unit_rows)
    faiss.normalize_L2(unit_queries)
    return faiss.knn(unit_queries, unit_rows, K, faiss.METRIC_INNER_PRODUCT)


def cosine(seed: int) -> Iterator[Result]:
    import sklearn.neighbors

    X, _, queries = generate("low-rank", 100_000, 384, 2_000, "f4", seed)
    search = partial(time_search, X=X, queries=queries, metric="cosine")
    seconds, (distances, _) = search(cknn.NearestNeighbors)
    peer_seconds, (expected, _) = search(sklearn.neighbors.NearestNeighbors)
    assert_allclose(distances, expected, atol=1e-5)  # scikit-learn works in float32 here.
    peers = {"scikit-learn": peer_seconds}
    if is_installed("sklearnex.neighbors"):
        import sklearnex.neighbors

        peers["intelex"] = search(sklearnex.neighbors.NearestNeighbors, algorithm="brute")[0]
    if is_installed("faiss"):
        time.sleep(PAUSE_SECONDS)
        peers["faiss"] = best_time(partial(_faiss_cosine, X, queries), 2.0)[0]
    fastest = min(peers, key=peers.__getitem__)
    yield Result("cosine, 100kx384 float32 q=2k", seconds, fastest, peers[fastest], 3, peers)


def haversine(seed: int) -> Iterator[Result]:
    from sklearn.neighbors import NearestNeighbors

    X, _, queries = generate("uniform", 200_000, 2, 20_000, seed=seed)
    for places in (X, queries):
        places[:, 0] = np.arcsin(2 * places[:, 0] - 1)
        places[:, 1] = np.pi * (2 * places[:, 1] - 1)
    search = partial(time_search, X=X, queries=queries, metric="haversine")
    seconds, (distances, _) = search(cknn.NearestNeighbors)
    peer_seconds, (expected, _) = search(NearestNeighbors, algorithm="ball_tree", n_jobs=-1)
    assert_allclose(distances, expected, rtol=1e-9)
    yield Result("haversine, 200k places q=20k", seconds, "scikit-learn ball_tree", peer_seconds, 5)
