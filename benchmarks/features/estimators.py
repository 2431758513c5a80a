"""The rest of sklearn.neighbors, the imputer and SciPy's tree, on the real data of the --data folders."""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

import cknn
from benchmarks.data import Dataset, read_npz
from benchmarks.peers import is_installed
from benchmarks.results import Result
from benchmarks.timing import best_time

BUDGET_SECONDS = 0.15
MOST_ROWS = 100_000
RIVALS = {"scikit-learn": ("sklearn.neighbors", 10), "intelex": ("sklearnex.neighbors", 3)}


def _tables(folders: list[Path], seed: int, *names: str) -> Iterator[tuple[str, Dataset]]:
    """Those of the named files that there are. A large one is cut to its first rows, which lie together."""
    for name in names:
        path = next((path for folder in folders if (path := folder / f"{name}.npz").exists()), None)
        if path is None:
            print(f"Skipped {name}: no --data folder has it.")
            continue
        X, y, queries = read_npz(path, False, seed)
        rows = np.random.default_rng(seed).permutation(min(len(X), MOST_ROWS))
        queries = np.random.default_rng(seed).permutation(queries[: len(rows) // 4])
        yield (
            f"{name} {len(rows):,}x{X.shape[1]}",
            Dataset(X[rows].astype(float), y[rows], queries.astype(float)),
        )


def _radius_for(X: np.ndarray, count: int) -> float:
    """That of a typical row's nearest `count`, and a little more, so that no row lies on it."""
    return 1.0001 * float(np.median(cknn.NearestNeighbors().fit(X).kneighbors(X[:500], count)[0][:, -1]))


def _race(
    name: str, run: Callable[[Any], Any], ours: Any, rivals: dict, digest: Any = None
) -> Iterator[Result]:
    """`run` takes a module or an object of each library. The digests of the answers must agree."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seconds, found = best_time(partial(run, ours), BUDGET_SECONDS)
        for rival, (theirs, target) in rivals.items():
            rival_seconds, expected = best_time(partial(run, theirs), BUDGET_SECONDS)
            # Rows at equal distances may be taken in another order.
            assert_allclose(*map(digest or np.nanmean, (found, expected)), rtol=0.02)
            yield Result(name, seconds, rival, rival_seconds, target, is_real=True)


def _rivals(name: str) -> dict[str, tuple[Any, int]]:
    installed = {rival: entry for rival, entry in RIVALS.items() if is_installed(entry[0].partition(".")[0])}
    modules = {
        rival: (importlib.import_module(module), target) for rival, (module, target) in installed.items()
    }
    return {rival: entry for rival, entry in modules.items() if hasattr(entry[0], name)}


def _outlier_factors(X: np.ndarray, module: Any) -> np.ndarray:
    return module.LocalOutlierFactor(n_jobs=-1).fit(X).negative_outlier_factor_


def outlier_factor(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, (X, _, _) in _tables(folders, seed, "lidar_france", "shuttle", "pendigits", "covertype_15k"):
        rivals = _rivals("LocalOutlierFactor")
        yield from _race(
            f"LocalOutlierFactor.fit, {name}", partial(_outlier_factors, X), cknn, rivals, np.median
        )


def _graph(kind: str, X: np.ndarray, options: dict, module: Any) -> np.ndarray:
    return getattr(module, kind)(n_jobs=-1, **options).fit_transform(X).data


def transformers(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, (X, _, _) in _tables(folders, seed, "lidar_france", "pendigits", "covertype_15k"):
        kinds = {"KNeighborsTransformer": {}, "RadiusNeighborsTransformer": {"radius": _radius_for(X, 20)}}
        for kind, options in kinds.items():
            yield from _race(f"{kind}, {name}", partial(_graph, kind, X, options), cknn, _rivals(kind))


def _predictions(kind: str, data: Dataset, options: dict, module: Any) -> np.ndarray:
    return getattr(module, kind)(n_jobs=-1, **options).fit(data.X, data.y).predict(data.queries)


def radius_votes(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, data in _tables(folders, seed, "lidar_france", "pendigits", "covertype_15k"):
        radius = _radius_for(data.X, 30)
        kinds = {
            "RadiusNeighborsClassifier": (data, {"radius": radius, "outlier_label": "most_frequent"}),
            "RadiusNeighborsRegressor": (data._replace(y=data.y.astype(float)), {"radius": radius}),
        }
        for kind, given in kinds.items():
            yield from _race(
                f"{kind}, fit and predict, {name}", partial(_predictions, kind, *given), cknn, _rivals(kind)
            )


def _every_row(queries: np.ndarray, search: Any) -> np.ndarray:
    return search.radius_neighbors(queries, np.inf)[0][0]


def whole_radius(seed: int, folders: list[Path]) -> Iterator[Result]:
    from sklearn.neighbors import NearestNeighbors

    for name, (X, _, queries) in _tables(folders, seed, "lidar_france", "covertype_15k"):
        rivals = {"scikit-learn, unsorted": (NearestNeighbors(n_jobs=-1).fit(X), 1)}
        run = partial(_every_row, queries[: 5_000_000 // len(X)])
        yield from _race(f"a radius with every row, {name}", run, cknn.NearestNeighbors().fit(X), rivals)


def _imputed(X: np.ndarray, module: Any) -> np.ndarray:
    return module.KNNImputer().fit_transform(X)[np.isnan(X)]


def imputer(seed: int, folders: list[Path]) -> Iterator[Result]:
    import sklearn.impute

    for name, (X, _, _) in _tables(folders, seed, "shuttle", "pendigits", "satimage"):
        X = X[:6000]
        X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
        title = f"KNNImputer, 10% missing, {name.split()[0]} {len(X):,}x{X.shape[1]}"
        yield from _race(title, partial(_imputed, X), cknn, {"scikit-learn": (sklearn.impute, 20)})


def many_labels(seed: int, folders: list[Path]) -> Iterator[Result]:
    for name, (X, _, queries) in _tables(folders, seed, "lidar_france", "pendigits", "covertype_15k"):
        y = (np.random.default_rng(seed).random((len(X), 100)) < 0.3).astype(int)
        written, _ = best_time(partial(np.full, (len(queries), 100), 1), BUDGET_SECONDS)
        for weights in ("uniform", "distance"):
            one, many = (
                best_time(
                    partial(cknn.KNeighborsClassifier(weights=weights).fit(X, labels).predict, queries),
                    BUDGET_SECONDS,
                )[0]
                for labels in (y[:, 0], y)
            )
            title = f"predict 100 labels, {weights}, {name}"
            yield Result(title, many, "1.5 x one label, and writing", 1.5 * one + written, 1, is_real=True)


def _tree_methods(X: np.ndarray, queries: np.ndarray) -> dict[str, tuple[Callable, Callable]]:
    """A call on (tree, tree of the queries), and the digest of its answer."""
    r, far = _radius_for(X, 20), queries + np.ptp(X, axis=0)
    lengths = partial(_total, len)
    return {
        "build": (lambda t: type(t[0])(X).n, np.sum),
        "query, k=1": (lambda t: t[0].query(queries, workers=-1)[0], np.sum),
        "query, k=8": (lambda t: t[0].query(queries, 8, workers=-1)[0], np.sum),
        "query, one point": (lambda t: t[0].query(queries[0])[0], np.sum),
        "query, far, bounded": (lambda t: t[0].query(far, distance_upper_bound=r, workers=-1)[1], np.sum),
        "query_ball_point": (lambda t: t[0].query_ball_point(queries, r, workers=-1), lengths),
        "count": (lambda t: t[0].query_ball_point(queries, r, workers=-1, return_length=True), np.sum),
        "count, wide": (
            lambda t: t[0].query_ball_point(queries[:2000], 8 * r, workers=-1, return_length=True),
            np.sum,
        ),
        "query_ball_tree": (lambda t: t[1].query_ball_tree(t[0], r), lengths),
        "query_pairs, array": (lambda t: t[0].query_pairs(r, output_type="ndarray"), len),
        "query_pairs, set": (lambda t: t[1].query_pairs(r), len),
    }


def _total(measure: Callable, items: Any) -> int:
    return sum(map(measure, items))


def spatial(seed: int, folders: list[Path]) -> Iterator[Result]:
    import scipy.spatial

    for name, (X, _, queries) in _tables(folders, seed, "lidar_france", "pendigits"):
        ours, theirs = (
            (module.cKDTree(X), module.cKDTree(queries)) for module in (cknn.spatial, scipy.spatial)
        )
        for method, (run, digest) in _tree_methods(X, queries).items():
            yield from _race(f"spatial {method}, {name}", run, ours, {"SciPy": (theirs, 3)}, digest)
