"""The libraries that cknn is timed against, each set up as favourably as it can be.

A peer gets its arrays in the dtype that it prefers, off the clock: faiss gets float32 even where that
loses precision. Only a frame is converted on the clock. A peer with no classifier is timed on its bare
search where cknn also votes.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

import cknn
from benchmarks.workloads import WIDEST_TREE, Workload

Query = Callable[[np.ndarray], Any]

# Below this many queries a call, starting Python threads costs SciPy and scikit-learn more than it gains.
FEWEST_THREADED_QUERIES = 500
FEWEST_THREADED_ROWS = 4_000


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    is_tree: bool
    fit: Callable[[np.ndarray, np.ndarray, Workload], Query]
    dtype: str | None = None
    only_p: tuple[float, ...] = ()

    def suits(self, workload: Workload) -> bool:
        if self.only_p and workload.p not in self.only_p:
            return False
        if self.is_tree:
            return workload.width <= WIDEST_TREE
        return workload.call != "fit"  # A scan builds nothing, so there is nothing to compare.

    def convert(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array, self.dtype or np.result_type(array.dtype, np.float32))

    def fit_frame(self, X: Any, y: np.ndarray, workload: Workload) -> Query:
        query = self.fit(self.convert(X.to_numpy()), y, workload)
        return lambda queries: query(self.convert(queries.to_numpy()))


@cache
def is_installed(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def fit_estimator(module: str, X: np.ndarray, y: np.ndarray, workload: Workload, **settings: Any) -> Any:
    """Fit the estimator of cknn, scikit-learn or intelex that the workload calls for."""
    library = importlib.import_module(module)
    settings |= {"n_neighbors": workload.k, "p": workload.p}
    if workload.method.startswith("predict"):
        return library.KNeighborsClassifier(**settings).fit(X, y)
    return library.NearestNeighbors(**settings).fit(X)


def _workers(workload: Workload) -> int:
    is_long = (workload.batch or workload.n_queries) >= FEWEST_THREADED_QUERIES or workload.width > 16
    return -1 if is_long and workload.batch != 1 else 1


def _fit_scikit_learn(module: str, algorithm: str, X: np.ndarray, y: np.ndarray, workload: Workload) -> Query:
    n_jobs = _workers(workload) if module == "sklearn.neighbors" else None
    model = fit_estimator(module, X, y, workload, algorithm=algorithm, n_jobs=n_jobs)
    return getattr(model, workload.method or "kneighbors")


def _fit_scipy(X: np.ndarray, y: np.ndarray, workload: Workload) -> Query:
    from scipy.spatial import cKDTree

    tree = cKDTree(X, balanced_tree=False, compact_nodes=not workload.times_fit)
    return partial(tree.query, k=workload.k, p=workload.p, workers=_workers(workload))


def _fit_pykdtree(X: np.ndarray, y: np.ndarray, workload: Workload) -> Query:
    from pykdtree.kdtree import KDTree

    return partial(KDTree(X).query, k=workload.k)


def _fit_napf(X: np.ndarray, y: np.ndarray, workload: Workload) -> Query:
    from napf import KDT

    threads = cknn.build_info()["threads"]
    tree = KDT(X, metric=int(workload.p), nthread=threads if len(X) >= FEWEST_THREADED_ROWS else 1)
    return partial(tree.knn_search, kneighbors=workload.k, nthread=threads if _workers(workload) < 0 else 1)


def _fit_faiss(X: np.ndarray, y: np.ndarray, workload: Workload) -> Query:
    import faiss

    metrics = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, math.inf: faiss.METRIC_Linf}
    index = faiss.IndexFlat(X.shape[1], metrics.get(workload.p, faiss.METRIC_Lp))
    index.metric_arg = workload.p
    index.add(X)
    return partial(index.search, k=workload.k)


def _like_scikit_learn(name: str, module: str, algorithm: str, **limits: Any) -> Peer:
    fit = partial(_fit_scikit_learn, module, algorithm)
    return Peer(f"{name} {algorithm}", module, algorithm == "kd_tree", fit, **limits)


PEERS = [
    Peer("pykdtree", "pykdtree.kdtree", True, _fit_pykdtree, only_p=(2,)),
    Peer("napf", "napf", True, _fit_napf, only_p=(1, 2)),
    _like_scikit_learn("intelex", "sklearnex.neighbors", "kd_tree", only_p=(2,)),
    Peer("SciPy", "scipy.spatial", True, _fit_scipy, dtype="f8"),
    _like_scikit_learn("scikit-learn", "sklearn.neighbors", "kd_tree", dtype="f8"),
    Peer("faiss", "faiss", False, _fit_faiss, dtype="f4"),
    _like_scikit_learn("intelex", "sklearnex.neighbors", "brute"),
    _like_scikit_learn("scikit-learn", "sklearn.neighbors", "brute"),
]


def contestants(workload: Workload) -> list[Peer]:
    """The installed peers that suit the workload, likely winners first so that the rest are cut short."""
    peers = [peer for peer in PEERS if is_installed(peer.module) and peer.suits(workload)]
    trees_first = workload.width <= 12
    return sorted(peers, key=lambda peer: peer.is_tree != trees_first)
