"""A model in service: filters, removal, rows of weight zero, and loading a saved model."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import cknn
from benchmarks.results import Result
from benchmarks.timing import best_time

# It prints how far loading and querying raise a fresh process's private memory.
WORKER = """
import sys, cknn, numpy, psutil
def private():
    return sum(each.anonymous for each in psutil.Process().memory_maps())
queries, before = numpy.ones((200, 384), "float32"), private()
model = cknn.load(sys.argv[1], mmap=True)
model.predict(queries), model.predict(queries[:1])
print(private() - before)
"""


def _clusters(seed: int, n_clusters: int, size: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows in no order, and the cluster of each."""
    rng = np.random.default_rng(seed)
    cluster = rng.permutation(n_clusters * size) % n_clusters
    X = rng.standard_normal((len(cluster), width), np.float32)
    X += rng.standard_normal((n_clusters, width), np.float32)[cluster]
    return X, cluster


def filters(seed: int) -> Iterator[Result]:
    X, subject = _clusters(seed, 2000, 100, 64)
    rng = np.random.default_rng(seed)
    queries, tenant = X[:5000] + np.float32(0.1), rng.integers(100, size=len(X))
    model = cknn.NearestNeighbors().fit(X, groups=subject)
    mask = tenant < 2
    for count in (5000, 1):
        plain, _ = best_time(partial(model.kneighbors, queries[:count]), 0.6)
        seconds, found = best_time(partial(model.kneighbors, queries[:count], among=mask), 0.3)
        assert_array_equal(found[0], cknn.NearestNeighbors().fit(X[mask]).kneighbors(queries[:count])[0])
        yield Result(f"among 2% of 200kx64, q={count}", seconds, "no filter", plain, 5)
        seconds, found = best_time(
            partial(model.kneighbors, queries[:count], other_group=subject[:count]), 0.6
        )
        assert (subject[found[1]] != subject[:count, np.newaxis]).all()
        yield Result(f"other_group, 2,000 subjects x 100, q={count}", seconds, "no filter", plain, 1 / 1.3)
    plain, _ = best_time(lambda: cknn.NearestNeighbors().fit(X).kneighbors(X[:10_000]))
    seconds, found = best_time(
        lambda: (
            cknn.NearestNeighbors().fit(X, groups=tenant).kneighbors(X[:10_000], same_group=tenant[:10_000])
        )
    )
    assert (tenant[found[1]] == tenant[:10_000, np.newaxis]).all()
    yield Result("fit and same_group, 100 tenants, 200kx64 q=10k", seconds, "no filter", plain, 4)


def tree_filters(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    X, queries = rng.random((500_000, 3)), rng.random((100_000, 3))
    plain, _ = best_time(partial(cknn.NearestNeighbors().fit(X).kneighbors, queries), 0.3)
    mask = rng.random(len(X)) < 0.02
    seconds, _ = best_time(partial(cknn.NearestNeighbors().fit(X).kneighbors, queries, among=mask), 0.3)
    yield Result("among 2% of 500kx3, q=100k", seconds, "no filter", plain, 5)
    for name, group_of in [
        ("365 scattered days", lambda rows: (rows[:, 0] * 1e9).astype(int) % 365),
        ("8,000 cells of space", lambda rows: (rows * 20).astype(int) @ [400, 20, 1]),
        ("64 regions of space", lambda rows: (rows * 4).astype(int) @ [16, 4, 1]),
    ]:
        model, own = cknn.NearestNeighbors().fit(X, groups=group_of(X)), group_of(queries)
        seconds, found = best_time(partial(model.kneighbors, queries, other_group=own), 0.3)
        assert (group_of(X)[found[1]] != own[:, np.newaxis]).all()
        yield Result(f"other_group, {name}, 500kx3 q=100k", seconds, "no filter", plain, 1 / 1.3)


def removal(seed: int) -> Iterator[Result]:
    rng = np.random.default_rng(seed)
    X, y, queries = rng.random((1_000_000, 3)), rng.integers(10, size=1_000_000), rng.random((100_000, 3))
    fit_seconds, model = best_time(lambda: cknn.KNeighborsClassifier().fit(X, y), 0.5)
    order = rng.permutation(len(X))
    seconds, _ = best_time(lambda: [model.remove(row) for row in order[:1000].tolist()], 0)
    yield Result("1,000 single removals from 1Mx3", seconds, "two fits", 2 * fit_seconds, 1)
    for rows in np.array_split(order[1000:500_000], 50):
        model.remove(rows)
    live = np.sort(order[500_000:])
    seconds, found = best_time(partial(model.predict, queries), 0.5)
    fresh = cknn.KNeighborsClassifier().fit(X[live], y[live])
    fresh_seconds, expected = best_time(partial(fresh.predict, queries), 0.5)
    assert_array_equal(found, expected)
    yield Result("half of 1Mx3 removed, q=100k", seconds, "a fresh model", fresh_seconds, 0.5)


def weightless(seed: int) -> Iterator[Result]:
    from sklearn.ensemble import BaggingClassifier
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(seed)
    X, queries = rng.random((200_000, 3)), rng.random((2000, 3))
    y = (X[:, 0] > 0.99) * rng.integers(1, 3, len(X))
    model = cknn.KNeighborsClassifier(class_weight={0: 0}).fit(X, y)
    seconds, found = best_time(partial(model.predict, queries), 0.3)
    dropped = cknn.KNeighborsClassifier().fit(X[y > 0], y[y > 0])
    dropped_seconds, expected = best_time(partial(dropped.predict, queries), 0.3)
    assert_array_equal(found, expected)
    yield Result(
        "class_weight={0: 0} on 99% of 200kx3, q=2k", seconds, "the rows dropped", dropped_seconds, 0.8
    )

    def bag(estimator: object) -> np.ndarray:
        return BaggingClassifier(estimator, max_samples=0.01, random_state=0).fit(X, y).predict(queries)

    seconds, _ = best_time(partial(bag, cknn.KNeighborsClassifier()))
    peer_seconds, _ = best_time(partial(bag, KNeighborsClassifier()))
    yield Result("bagging with max_samples=0.01, 200kx3 q=2k", seconds, "scikit-learn", peer_seconds, 1)


def saved_model(seed: int) -> Iterator[Result]:
    X = np.random.default_rng(seed).standard_normal((500_000, 384), np.float32)
    fit_seconds, model = best_time(lambda: cknn.KNeighborsClassifier().fit(X, np.arange(len(X)) % 10))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.cknn")
        save_seconds, _ = best_time(partial(model.save, path), 6.0)
        seconds, mapped = best_time(partial(cknn.load, path, mmap=True), 0.2)
        assert_array_equal(mapped.kneighbors(X[:20]), model.kneighbors(X[:20]))
        del mapped
        yield Result("a mapped load, 500kx384", seconds, "a fit", fit_seconds, 10)
        seconds, _ = best_time(lambda: cknn.load(path).n_samples_fit_, 4.0)
        read_seconds, content = best_time(partial(np.fromfile, path, np.uint8), 4.0)
        yield Result("a plain load, 500kx384", seconds, "reading the bytes", read_seconds, 1 / 1.5)

        def write() -> None:
            with open(Path(folder, "bytes"), "wb") as file:
                file.write(content.data)
                os.fsync(file.fileno())

        yield Result("a save, 500kx384", save_seconds, "writing the bytes", best_time(write, 6.0)[0], 1 / 1.5)
        if sys.platform == "linux":
            private = int(subprocess.check_output([sys.executable, "-c", WORKER, path]))
            print(
                f"A worker has {private / 1e6:.0f} MB of its own, for {len(content) / 1e6:.0f} MB of model.",
                file=sys.stderr,
            )
