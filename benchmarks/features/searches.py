"""The tree beside the quickest other trees, and "auto" beside the better of cknn's own algorithms."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from benchmarks import hard_choices
from benchmarks.data import generate, read_npz
from benchmarks.results import Result
from benchmarks.timing import best_time

TREE_TARGET = 3
AUTO_TARGET = 1 / 1.5
BUDGET_SECONDS = 0.15
WIDEST_POINTS = 3
PROBES = 16
HOPELESS = 3


def _point_sets(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, bool]]:
    """The narrow sets of the folder that CKNN_TEST_DATA names, and one with many queries to a row."""
    for path in sorted(Path(os.environ.get("CKNN_TEST_DATA", "none")).glob("*.npz")):
        for order in "shuffled", "as stored":
            X, _, queries = read_npz(path, order == "shuffled", seed)[:3]
            if X.shape[1] <= WIDEST_POINTS:
                yield f"{path.stem}, {order}", X.astype(float), queries.astype(float), True
    X, _, queries = generate("uniform", 5_000, 2, 100_000, seed=seed)[:3]
    yield "uniform 5kx2", X, queries, False


def tree_queries(seed: int) -> Iterator[Result]:
    from napf import KDT
    from pykdtree.kdtree import KDTree

    for name, X, queries, is_real in _point_sets(seed):
        model = cknn.NearestNeighbors().fit(X)
        peers = {
            "pykdtree": KDTree(X).query,
            "napf": partial(KDT(X).knn_search, nthread=cknn.build_info()["threads"]),
        }
        for asked, k in (queries, 1), (queries, 8), (queries, 20), (None, 5):
            seconds, (distances, _) = best_time(partial(model.kneighbors, asked, k), BUDGET_SECONDS)
            # A peer finds each row itself first.
            arguments = (X, k + 1) if asked is None else (asked, k)
            timings = {
                peer: best_time(partial(query, *arguments), BUDGET_SECONDS) for peer, query in peers.items()
            }
            assert_allclose(distances, timings["pykdtree"][1][0].reshape(len(distances), -1)[:, -k:])
            peer = min(timings, key=lambda peer: timings[peer][0])
            call = f"k={k}" + ", X=None" * (asked is None)
            yield Result(f"{name}, {call}", seconds, peer, timings[peer][0], TREE_TARGET, is_real=is_real)


def _fit_and_query(X: np.ndarray, queries: np.ndarray, p: float, algorithm: str) -> tuple[str, np.ndarray]:
    model = cknn.NearestNeighbors(algorithm=algorithm, p=p).fit(X)
    rows = model.kneighbors(queries, return_distance=False)
    return model.algorithm_, rows


def hard_choice(seed: int) -> Iterator[Result]:
    """A fit and a query for every ten rows. A tree that a few queries show to be hopeless is left out."""
    for kind, n_rows, width, p in hard_choices.TABLES:
        X, queries = hard_choices.generate(kind, n_rows, width, max(n_rows // 10, 1000), seed)
        seconds, (chosen, rows) = best_time(partial(_fit_and_query, X, queries, p, "auto"), BUDGET_SECONDS)
        forced = {}
        for algorithm in "kd_tree", "brute":
            if algorithm == "kd_tree" != chosen:
                model = cknn.NearestNeighbors(algorithm=algorithm, p=p, n_jobs=1).fit(X)
                probing = best_time(partial(model.kneighbors, queries[:: len(queries) // PROBES]), 0)[0]
                if probing * len(queries) / PROBES > HOPELESS * seconds * cknn.build_info()["threads"]:
                    continue
            forced[algorithm], (_, expected) = best_time(
                partial(_fit_and_query, X, queries, p, algorithm), BUDGET_SECONDS
            )
            assert_array_equal(rows, expected)
        better = min(forced, key=forced.__getitem__)
        name = f"auto ({chosen}), {kind} {n_rows}x{width}, p={p}"
        yield Result(name, seconds, better, forced[better], AUTO_TARGET, forced)
