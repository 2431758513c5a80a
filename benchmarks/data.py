"""The data sets: generated from a seed, read from a folder of .npz files, or Fashion-MNIST."""

from __future__ import annotations

import gzip
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

N_CLASSES = 10
FASHION_MNIST = "Fashion-MNIST"
FASHION_MNIST_FOLDER = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist

Shape = tuple[int, int]


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray


def held_as(holder: str, rows: np.ndarray) -> Any:
    """The rows as an "array", or as a "pandas" or "polars" frame whose columns each have their own memory."""
    if holder == "array":
        return rows
    return importlib.import_module(holder).DataFrame(
        {f"x{n}": column.copy() for n, column in enumerate(rows.T)}
    )


def uniform(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.random(shape)


def normal(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal(shape)


def clustered(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Fifty round clusters, whose spreads differ tenfold."""
    centres = 3 * normal(rng, (50, shape[1]))
    spreads = 10 ** rng.uniform(-1, 0, size=(50, 1))
    cluster = rng.integers(50, size=shape[0])
    return centres[cluster] + spreads[cluster] * normal(rng, shape)


def heavy_tailed(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    return rng.standard_t(2, size=shape)


def low_rank(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Like embeddings: up to 32 fading directions in a random basis, and a little noise."""
    rank = min(32, max(1, shape[1] // 4))
    basis = normal(rng, (rank, shape[1])) / np.sqrt(np.arange(1, rank + 1))[:, None]
    return normal(rng, (shape[0], rank)) @ basis + 0.3 * uniform(rng, shape)


def duplicates(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Each distinct row appears about a hundred times."""
    distinct = uniform(rng, (max(2, shape[0] // 100), shape[1]))
    return distinct[rng.integers(len(distinct), size=shape[0])]


GENERATORS: dict[str, Callable[[np.random.Generator, Shape], np.ndarray]] = {
    "uniform": uniform,
    "normal": normal,
    "clustered": clustered,
    "heavy-tailed": heavy_tailed,
    "low-rank": low_rank,
    "duplicates": duplicates,
    "sorted": uniform,
    "far queries": uniform,
}


def generate(kind: str, n_rows: int, width: int, n_queries: int, dtype: str = "f8", seed: int = 0) -> Dataset:
    rng = np.random.default_rng(seed)
    rows = GENERATORS[kind](rng, (n_rows + n_queries, width))
    if np.dtype(dtype) == np.uint8:
        rows = 255.99 * (rows - rows.min()) / np.ptp(rows)
    X, queries = np.split(rows, [n_rows])
    if kind == "sorted":
        X = X[np.argsort(X[:, 0])]
    if kind == "far queries":
        queries = 10 * normal(rng, queries.shape)
    return Dataset(X.astype(dtype), rng.integers(N_CLASSES, size=n_rows), queries.astype(dtype))


def read_npz(path: Path, shuffled: bool, seed: int, n_queries: int | None = None) -> Dataset:
    """A file of X and y, with a random fifth of its rows held out, from which the queries come."""
    with np.load(path) as archive:
        X, y = archive["X"], archive["y"]
    order = np.random.default_rng(seed).permutation(len(X))
    test, train = np.split(order, [len(X) // 5])
    if not shuffled:
        test, train = np.sort(test), np.sort(train)
    return Dataset(X[train], y[train], X[test[:n_queries]])


def read_fashion_mnist(n_queries: int, dtype: str, seed: int) -> Dataset:
    def read(name: str, header_size: int) -> np.ndarray:
        content = gzip.decompress((FASHION_MNIST_FOLDER / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size)

    X = read("train-images-idx3", 16).reshape(-1, 784)
    test = read("t10k-images-idx3", 16).reshape(-1, 784)
    queries = np.random.default_rng(seed).permutation(test)[:n_queries]
    return Dataset(X.astype(dtype), read("train-labels-idx1", 8).astype(int), queries.astype(dtype))
