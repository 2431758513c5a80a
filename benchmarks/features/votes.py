"""Choosing k, radius queries, and the cost of the vote options."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from benchmarks.data import generate
from benchmarks.results import Result
from benchmarks.timing import best_time


def select_k(seed: int) -> Iterator[Result]:
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier

    X, y, _ = generate("normal", 20_000, 16, 0, seed=seed)
    ks = list(range(1, 31))
    folds = list(StratifiedKFold(5).split(X, y))

    def plain_searches() -> None:
        for train, test in folds:
            cknn.NearestNeighbors(n_neighbors=ks[-1]).fit(X[train]).kneighbors(X[test])

    seconds, chosen = best_time(lambda: cknn.select_k(cknn.KNeighborsClassifier(), X, y, ks, refit=False))
    plain_seconds, _ = best_time(plain_searches)
    grid = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": ks}, n_jobs=-1, refit=False)
    grid_seconds, _ = best_time(lambda: grid.fit(X, y))
    assert_allclose(chosen.mean, grid.cv_results_["mean_test_score"])
    name = "select_k, 30 values x 5 folds, 20kx16"
    yield Result(name, seconds, "GridSearchCV", grid_seconds, 100)
    yield Result(name, seconds, "five plain searches", plain_seconds, 1 / 1.5)


def select_grid(seed: int) -> Iterator[Result]:
    """GridSearchCV is timed on two values of k that are spread evenly among the 30, and scaled up."""
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    ks, timed_ks, grid = range(1, 31), [8, 23], {"weights": ["uniform", "distance"], "p": [1, 2]}
    for n_rows, width in ((1_000, 8), (20_000, 3), (10_000, 16)):
        X, y, _ = generate("normal", n_rows, width, 0, seed=seed)
        select = partial(cknn.select_k, cknn.KNeighborsClassifier(), X, y, ks, param_grid=grid, refit=False)
        seconds, chosen = best_time(select, 0.5)
        search = GridSearchCV(
            KNeighborsClassifier(), {"n_neighbors": timed_ks, **grid}, n_jobs=-1, refit=False
        )
        search.fit(X[:200], y[:200])  # This starts the worker processes.
        grid_seconds, _ = best_time(partial(search.fit, X, y), 0.5)
        columns = chosen.to_dict()
        assert_allclose(
            columns["mean"][np.isin(columns["n_neighbors"], timed_ks)], search.cv_results_["mean_test_score"]
        )
        name = f"select_k, 30 k x 2 weights x 2 p, {n_rows // 1000}kx{width}"
        yield Result(name, seconds, "GridSearchCV", grid_seconds * len(ks) / len(timed_ks), 200)


def radius(seed: int) -> Iterator[Result]:
    from scipy.spatial import cKDTree

    for width, reach in ((3, 0.03), (8, 0.3)):
        X, _, queries = generate("uniform", 200_000, width, 20_000, seed=seed)
        model = cknn.NearestNeighbors(radius=reach).fit(X)
        seconds, (_, rows) = best_time(partial(model.radius_neighbors, queries))
        tree = cKDTree(X)
        peer_seconds, expected = best_time(partial(tree.query_ball_point, queries, reach, workers=-1))
        assert_array_equal(np.concatenate([np.sort(found) for found in rows]), np.concatenate(expected))
        yield Result(f"radius_neighbors, 200kx{width} q=20k r={reach}", seconds, "SciPy", peer_seconds, 3)


def vote_options(seed: int) -> Iterator[Result]:
    for n_rows, width, n_queries in ((200_000, 3, 100_000), (50_000, 32, 5_000)):
        X, y, queries = generate("normal", n_rows, width, n_queries, seed=seed)
        sample_weight = np.random.default_rng(seed).uniform(0.5, 2, n_rows)
        models = {
            "a plain vote": cknn.KNeighborsClassifier().fit(X, y),
            "sample_weight": cknn.KNeighborsClassifier().fit(X, y, sample_weight),
            "class_weight": cknn.KNeighborsClassifier(class_weight="balanced").fit(X, y),
            "tie_break": cknn.KNeighborsClassifier(tie_break="nearest").fit(X, y),
            "include_ties": cknn.KNeighborsClassifier(include_ties=True).fit(X, y),
        }
        seconds = {
            option: best_time(partial(model.predict, queries), 0.5)[0] for option, model in models.items()
        }
        plain_seconds = seconds.pop("a plain vote")
        for option, taken in seconds.items():
            name = f"predict with {option}, {n_rows // 1000}kx{width}"
            yield Result(name, taken, "a plain vote", plain_seconds, 1 / 1.3)
