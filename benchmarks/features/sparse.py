"""Sparse rows: real text as words and as character trigrams, and one-hot tables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from benchmarks.data import Dataset
from benchmarks.oracle import check_answers
from benchmarks.race import time_cknn, time_peers
from benchmarks.results import Result
from benchmarks.timing import best_time
from benchmarks.workloads import Workload

WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base
N_QUERIES, K = 2000, 10
KINDS = {"words": {}, "trigrams": {"analyzer": "char_wb", "ngram_range": (3, 3)}}
N_SLOW_QUERIES = 100  # for scikit-learn, whose time is in proportion to them


def _texts(seed: int, kinds: dict[str, dict] = KINDS) -> Iterator[tuple[str, Any, Any]]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = [line for path in sorted(WORDNET.glob("data.*")) for line in path.read_text().splitlines()]
    glosses = [line.partition("|")[2] for line in lines if "|" in line and line[0] != " "]
    if not glosses:
        print("Skipped text: install Debian's wordnet-base.")
        return
    glosses = [glosses[row] for row in np.random.default_rng(seed).permutation(len(glosses))]
    for kind, options in kinds.items():
        vectorizer = TfidfVectorizer(**options)
        yield kind, vectorizer.fit_transform(glosses[N_QUERIES:]), vectorizer.transform(glosses[:N_QUERIES])


def _search(estimator: type, X: Any, queries: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    return estimator(n_neighbors=K, n_jobs=-1, **options).fit(X).kneighbors(queries)


def _largest_products(X: Any, queries: Any) -> Any:
    from sparse_dot_topn import sp_matmul_topn

    return sp_matmul_topn(queries, X.T.tocsr(), top_n=K, sort=True, n_threads=cknn.build_info()["threads"])


def sparse_text(seed: int) -> Iterator[Result]:
    from sklearn.neighbors import NearestNeighbors

    for kind, X, queries in _texts(seed):
        peer_seconds, products = best_time(partial(_largest_products, X, queries))
        for metric in ("cosine", "euclidean"):
            seconds, found = best_time(
                partial(_search, cknn.NearestNeighbors, X, queries, metric=metric), 1.5
            )
            if metric == "cosine":
                assert_allclose((1 - found[0]).sum(axis=1), np.ravel(products.sum(axis=1)), atol=1e-9)
            yield Result(f"{kind}, {metric}", seconds, "sparse_dot_topn", peer_seconds, 8, is_real=True)

        # On a copy, as scikit-learn sorts the matrix in place. It has no other p for sparse rows.
        few, ordered = queries[:N_SLOW_QUERIES], X.sorted_indices()
        peer_seconds, expected = best_time(partial(_search, NearestNeighbors, ordered, few, p=1), 0)
        for p in (1, 3):
            seconds, found = best_time(partial(_search, cknn.NearestNeighbors, X, queries, p=p))
            if p == 1:
                assert_allclose(found[0][:N_SLOW_QUERIES], expected[0], atol=1e-9)
            scaled = peer_seconds * N_QUERIES / N_SLOW_QUERIES
            yield Result(f"{kind}, p={p}", seconds, "scikit-learn, p=1", scaled, 20, is_real=True)

        for metric in ("cosine", "euclidean"):
            models = (
                each(n_neighbors=K, metric=metric).fit(ordered)
                for each in (cknn.NearestNeighbors, NearestNeighbors)
            )
            ours, theirs = (best_time(partial(model.kneighbors, queries[:1]), 0.3)[0] for model in models)
            yield Result(f"{kind}, {metric}, one query", ours, "scikit-learn", theirs, 20, is_real=True)


def dense_text(seed: int) -> Iterator[Result]:
    """Word weights after `toarray`, which is how many programs hold them."""
    kinds = {f"{count} words": {"max_features": count, "dtype": np.float32} for count in (500, 3000)}
    for kind, X, queries in _texts(seed, kinds):
        dataset = Dataset(X[:20_000].toarray(), np.zeros(20_000), queries.toarray())
        workload = Workload(kind, *dataset.X.shape, N_QUERIES, K, call="fit+kneighbors")
        seconds, model, answers = time_cknn(workload, dataset, 0.4)
        check_answers(model, answers, dataset, workload)
        yield Result.against_fastest(workload.name, seconds, time_peers(workload, dataset, 0.4), 2, True)


def one_hot(seed: int) -> Iterator[Result]:
    from scipy import sparse

    rng = np.random.default_rng(seed)
    for n_columns, n_levels, n_numbers in [(8, 6, 0), (20, 10, 0), (6, 100, 0), (8, 6, 4), (10, 20, 3)]:
        levels = np.minimum(rng.zipf(1.5, (52_000, n_columns)) - 1, n_levels - 1)
        dense = np.hstack(
            [np.eye(n_levels)[levels].reshape(52_000, -1), rng.normal(size=(52_000, n_numbers))]
        )
        tables = dense[N_QUERIES:], dense[:N_QUERIES]
        dense_seconds, expected = best_time(partial(_search, cknn.NearestNeighbors, *tables), 0.4)
        seconds, found = best_time(
            partial(_search, cknn.NearestNeighbors, *map(sparse.csr_array, tables)), 0.4
        )
        assert_array_equal(found, expected)
        name = f"{n_columns} categories of {n_levels} levels, {n_numbers} numbers"
        yield Result(name, seconds, "the same, dense", dense_seconds, 1 / 1.2)
