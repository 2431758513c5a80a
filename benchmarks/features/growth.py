"""Data that grows."""

from __future__ import annotations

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
