"""Check a sample of cknn's answers against plain NumPy, so that a wrong answer never counts as fast."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.data import Dataset, held_as
from benchmarks.workloads import Workload

CELLS_CHECKED = 40_000_000
CELLS_A_STEP = 100_000


def check_answers(model: Any, answers: list[Any], dataset: Dataset, workload: Workload) -> None:
    """`answers` holds what each timed call returned. Raises AssertionError if a sampled one is wrong."""
    X, y, queries = dataset
    sample = np.linspace(0, len(queries) - 1, np.clip(CELLS_CHECKED // X.size, 2, 32), dtype=int)
    if workload.method == "kneighbors":
        distances, rows = (np.concatenate(parts)[sample] for parts in zip(*answers, strict=True))
    else:
        distances, rows = model.kneighbors(held_as(workload.holder, queries[sample]))
    for query, found_distances, found_rows in zip(queries[sample], distances, rows, strict=True):
        _check_neighbours(X, query, workload.p, found_distances, found_rows)
    if workload.method.startswith("predict"):
        classes = np.unique(y)
        shares = (y[rows][:, :, np.newaxis] == classes).mean(axis=1)
        if workload.method == "predict":
            assert_array_equal(np.concatenate(answers)[sample], classes[shares.argmax(axis=1)])
        else:
            assert_allclose(np.concatenate(answers)[sample], shares)


def _check_neighbours(
    X: np.ndarray, query: np.ndarray, p: float, distances: np.ndarray, rows: np.ndarray
) -> None:
    steps = np.array_split(X, 1 + X.size // CELLS_A_STEP)
    every_distance = np.concatenate([np.linalg.norm(step - query.astype(float), p, axis=1) for step in steps])
    k = len(rows)
    close = np.flatnonzero(every_distance <= np.partition(every_distance, k - 1)[k - 1])
    expected_rows = close[np.argsort(every_distance[close], kind="stable")[:k]]
    assert_allclose(distances, every_distance[expected_rows], rtol=1e-12)
    assert_allclose(every_distance[rows], distances, rtol=1e-12)
    assert_array_equal(np.unique(rows), np.sort(rows))
    # On other data NumPy's order of summing may break a near tie the other way.
    if X.dtype.kind in "iu" and p in (1, 2, np.inf):
        assert_array_equal(rows, expected_rows)
