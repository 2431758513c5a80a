"""The distances beyond Minkowski's and cosine, fit plus query, on the real data of the --data folders."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from benchmarks.data import FASHION_MNIST, FASHION_MNIST_FOLDER, read_fashion_mnist, read_npz
from benchmarks.results import Result
from benchmarks.timing import best_time

K = 10
BUDGET_SECONDS = 0.1
# scikit-learn gets as many queries as compare about this many cells, and its time is scaled up to all.
PEER_CELLS = 2e8
SMALL_TABLES = ("pendigits", "satimage", "optdigits")


def _find(folders: list[Path], name: str) -> Path | None:
    path = next((path for folder in folders if (path := folder / name).exists()), None)
    if path is None:
        print(f"Skipped {name}: no --data folder has it.")
    return path


def _tables(folders: list[Path], seed: int, *names: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in names:
        if name == FASHION_MNIST and FASHION_MNIST_FOLDER.exists():
            X, _, queries = read_fashion_mnist(1000, "f4", seed)
        elif path := _find(folders, f"{name}.npz"):
            X, _, queries = read_npz(path, True, seed)
        else:
            continue
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        yield f"{name} {len(X):,}x{X.shape[1]} q={len(queries):,}", X.astype(dtype), queries.astype(dtype)


def _as_bits(X: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middle = np.median(X[:2000], axis=0)
    return middle < X, middle < queries


def _search(X: Any, queries: Any, metric: str, params: dict | None = None) -> np.ndarray:
    model = cknn.NearestNeighbors(n_neighbors=K, metric=metric, metric_params=params)
    return model.fit(X).kneighbors(queries)[0]


def _against_scikit_learn(
    name: str, X: np.ndarray, queries: np.ndarray, metric: str, target: float, params: dict | None = None
) -> Result:
    from sklearn.neighbors import VALID_METRICS, NearestNeighbors

    seconds, found = best_time(partial(_search, X, queries, metric, params), BUDGET_SECONDS)
    peers = {}
    for algorithm in ("brute", "ball_tree"):
        if metric not in VALID_METRICS[algorithm] or (algorithm == "ball_tree" and X.shape[1] > 100):
            continue
        # Its nan_euclidean multiplies matrices, which needs many queries to reach its speed.
        cells = X.size * {"mahalanobis": X.shape[1] / 4, "nan_euclidean": 0.02}.get(metric, 1)
        is_narrow_tree = algorithm == "ball_tree" and X.shape[1] < 10
        few = queries if is_narrow_tree else queries[: max(int(PEER_CELLS / cells), 16)]
        model = NearestNeighbors(
            n_neighbors=K, metric=metric, metric_params=params, algorithm=algorithm, n_jobs=-1
        )
        fit_seconds = best_time(partial(model.fit, X), 0)[0]
        query_seconds, (expected, _) = best_time(partial(model.kneighbors, few), 0)
        peers[f"scikit-learn {algorithm}"] = fit_seconds + query_seconds * len(queries) / len(few)
        if algorithm == "brute":  # Its tree loses neighbours where a distance is no metric.
            assert_allclose(found[: len(few)], expected, rtol=1e-3, atol=1e-5)
    fastest = min(peers, key=peers.__getitem__)
    time.sleep(0.1)  # for its threads to stop spinning
    return Result(f"{metric}, {name}", seconds, fastest, peers[fastest], target, peers, is_real=True)


def mapped_distances(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, X, queries in _tables(folders, seed, "shuttle", *SMALL_TABLES):
        inverse = np.linalg.pinv(np.cov(X.T))
        yield _against_scikit_learn(name, X, queries, "mahalanobis", 20, {"VI": inverse})
        yield _against_scikit_learn(name, X, queries, "seuclidean", 20, {"V": X.var(axis=0) + 1e-9})
        yield _against_scikit_learn(name, X, queries, "correlation", 20)


def fraction_distances(seed: int, folders: list[Path]) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    for name, X, queries in _tables(folders, seed, *SMALL_TABLES, FASHION_MNIST):
        yield _against_scikit_learn(name, X, queries, "canberra", 8)
        yield _against_scikit_learn(name, X, queries, "braycurtis", 8)
        for rows in X, queries:
            rows[rng.random(rows.shape, np.float32) < 0.1] = np.nan
        yield _against_scikit_learn(name, X, queries, "nan_euclidean", 15)


def boolean_distances(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, X, queries in _tables(folders, seed, "optdigits", "covertype_15k", "embeddings", FASHION_MNIST):
        for metric in ("jaccard", "yule"):
            yield _against_scikit_learn(name, *_as_bits(X, queries), metric, 100)


def _by_faiss(index: Any, X: np.ndarray, queries: np.ndarray) -> np.ndarray:
    index.add(X)
    return index.search(queries, K)[0]


def hamming_on_bits(seed: int, folders: list[Path]) -> Iterator[Result]:
    import faiss

    def theirs(X: np.ndarray, queries: np.ndarray) -> np.ndarray:
        packed = np.packbits(X, axis=1), np.packbits(queries, axis=1)
        return _by_faiss(faiss.IndexBinaryFlat(8 * packed[0].shape[1]), *packed) / X.shape[1]

    for name, X, queries in _tables(folders, seed, "optdigits", "embeddings", FASHION_MNIST):
        X, queries = _as_bits(X, queries)
        # faiss has its quickest code for powers of two.
        for width in sorted({X.shape[1], 64, min(X.shape[1], 256)}):
            bits = [np.ascontiguousarray(rows[:, -width:]) for rows in (X, queries)]
            if width < X.shape[1] and FASHION_MNIST in name:
                continue
            seconds, found = best_time(partial(_search, *bits, "hamming"), BUDGET_SECONDS)
            peer_seconds, expected = best_time(partial(theirs, *bits), BUDGET_SECONDS)
            assert_array_equal(found, expected)
            time.sleep(0.1)
            yield Result(f"hamming, {width} bits of {name}", seconds, "faiss", peer_seconds, 2, is_real=True)


def inner_product(seed: int, folders: list[Path]) -> Iterator[Result]:
    import faiss

    def theirs(X: np.ndarray, queries: np.ndarray) -> np.ndarray:
        return -_by_faiss(faiss.IndexFlatIP(X.shape[1]), X, queries)

    for name, X, queries in _tables(folders, seed, "optdigits", "embeddings", FASHION_MNIST):
        X, queries = X.astype(np.float32), queries.astype(np.float32)
        seconds, found = best_time(partial(_search, X, queries, "inner_product"), 5 * BUDGET_SECONDS)
        peer_seconds, expected = best_time(partial(theirs, X, queries), BUDGET_SECONDS)
        assert_allclose(found, expected, rtol=1e-5)
        time.sleep(0.1)
        yield Result(f"inner_product, {name}", seconds, "faiss", peer_seconds, 3, is_real=True)


def gower(seed: int, folders: list[Path]) -> Iterator[Result]:
    import pandas as pd
    from gower import gower_matrix

    if not (path := _find(folders, "credit_data.csv")):
        return
    # The package cannot leave a gap out, and takes its ranges from the queries too.
    loans = pd.read_csv(path).drop(columns="Status").dropna().sample(frac=1, random_state=seed)
    queries = loans[:200]
    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in loans.dtypes]
    cells = [each.to_numpy(object) for each in (queries, loans)]
    seconds, found = best_time(partial(_search, loans, queries, "gower"), BUDGET_SECONDS)
    peer_seconds, matrix = best_time(partial(gower_matrix, *cells, cat_features=is_text), 0)
    assert_allclose(found, np.sort(matrix)[:, :K], atol=1e-6)
    name = f"gower, credit {len(loans):,}x{loans.shape[1]} q={len(queries)}"
    yield Result(name, seconds, "gower", peer_seconds, 50, is_real=True)
