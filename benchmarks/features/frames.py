"""What a frame costs beside the array that it holds."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_array_equal

import cknn
from benchmarks.results import Result
from benchmarks.timing import best_time

ALLOWANCE = 1.4
BUDGET_SECONDS = 0.08


def _pandas_frames(seed: int) -> Iterator[tuple[str, Any]]:
    import pandas as pd

    rng = np.random.default_rng(seed)
    levels = pd.DataFrame(
        {"amount": rng.random(10_000), "kind": rng.integers(2_500, size=10_000).astype(str)}
    )
    yield "get_dummies", pd.get_dummies(levels)
    # As read_csv leaves them, each column in memory of its own.
    pixels = rng.integers(256, size=(784, 30_000))
    yield "read_csv", pd.DataFrame({f"x{n}": column.copy() for n, column in enumerate(pixels)}, copy=False)
    for n_rows in (100, 5_000, 500_000):
        floats = pd.DataFrame(rng.random((n_rows, 4)), columns=list("abcd"))
        yield "floats", floats
        yield "mixed", floats.assign(c=rng.integers(50, size=n_rows), d=rng.random(n_rows) < 0.5)
    yield "nullable", pd.read_csv(io.StringIO(floats[:5_000].to_csv())).convert_dtypes()


def _compare(name: str, call: Callable, frame: Any, array_call: Callable) -> tuple[Result, Any, Any]:
    """The array is row-major, the quickest. Where pandas would box the cells, it is asked for floats."""
    boxes = hasattr(frame, "iloc") and frame[:1].to_numpy().dtype == object
    converting, cells = best_time(partial(frame.to_numpy, float) if boxes else frame.to_numpy, BUDGET_SECONDS)
    array_seconds, expected = best_time(partial(array_call, np.ascontiguousarray(cells)), BUDGET_SECONDS)
    seconds, found = best_time(partial(call, frame), BUDGET_SECONDS)
    name = f"{name}, {len(frame)}x{frame.shape[1]}"
    return (
        Result(name, seconds, "to_numpy and the array", converting + array_seconds, 1 / ALLOWANCE),
        found,
        expected,
    )


def frames(seed: int) -> Iterator[Result]:
    import polars

    for kind, original in _pandas_frames(seed):
        y = np.arange(len(original)) % 3

        def fit(X: Any, y: np.ndarray = y) -> cknn.KNeighborsClassifier:
            return cknn.KNeighborsClassifier().fit(X, y)

        for library, frame in (("pandas", original), ("polars", polars.from_pandas(original).rechunk())):
            result, model, array_model = _compare(f"fit, {library} {kind}", fit, frame, fit)
            yield result
            for n_queries in (1, min(len(frame), 200_000 // frame.shape[1])):
                name = f"predict, {library} {kind} of {len(frame)}"
                result, found, expected = _compare(
                    name, model.predict, frame[:n_queries], array_model.predict
                )
                assert_array_equal(found, expected)
                yield result
