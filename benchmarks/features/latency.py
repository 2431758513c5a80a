"""What a service feels: the import, and one row at a time."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from numpy.testing import assert_array_equal

import cknn
from benchmarks.data import generate
from benchmarks.results import Result
from benchmarks.timing import best_time

IMPORT_ALLOWANCE_SECONDS = 0.030
TIME_THE_IMPORT = """
import sys, time, numpy
start = time.perf_counter()
import cknn
print(time.perf_counter() - start)
assert not {"sklearn", "scipy", "pandas", "matplotlib"} & set(sys.modules)
"""


def import_time(seed: int) -> Iterator[Result]:
    # With its bytecode cached, as an installed package has it.
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", TIME_THE_IMPORT]
        folder = os.path.dirname(cknn.__path__[0])  # not ours, where the source might hide the installed copy
        seconds = min(float(subprocess.check_output(command, env=environment, cwd=folder)) for _ in range(7))
    yield Result("import cknn, after NumPy", seconds, "the allowance", IMPORT_ALLOWANCE_SECONDS, 1)


def _time_each(query: Callable[[Any], Any], rows: list) -> tuple[float, list]:
    seconds, answers = best_time(lambda: list(map(query, rows)), 0.5)
    return seconds / len(rows), answers


def one_row(seed: int) -> Iterator[Result]:
    import pandas
    import polars
    from pykdtree.kdtree import KDTree
    from sklearn.neighbors import KNeighborsClassifier

    X, y, queries = generate("uniform", 10_000, 4, 100, seed=seed)
    for kind, hold, target in (
        ("array", lambda rows: rows, 200),
        ("pandas frame", partial(pandas.DataFrame, columns=list("abcd")), 10),
        ("polars frame", partial(polars.DataFrame, schema=list("abcd"), orient="row"), 10),
    ):
        name = f"predict one row of 10kx4, {kind}"
        rows = [hold(query[None]) for query in queries]
        seconds, labels = _time_each(cknn.KNeighborsClassifier().fit(hold(X), y).predict, rows)
        peer_seconds, expected = _time_each(KNeighborsClassifier().fit(hold(X), y).predict, rows)
        assert_array_equal(labels, expected)
        yield Result(name, seconds, "scikit-learn", peer_seconds, target)
        if kind == "array":
            peer_seconds, _ = _time_each(partial(KDTree(X).query, k=5), rows)
            yield Result(name, seconds, "pykdtree's bare query", peer_seconds, 1)
