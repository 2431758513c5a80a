"""The nearest set as a buffer, which is sorted now and then, beside the same as a bounded max-heap."""

from __future__ import annotations

import importlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from benchmarks.results import Result
from benchmarks.timing import best_time

ROOT = Path(__file__).parents[2]
BUILD = f"""
import numpy, setuptools
from Cython.Build import cythonize
headers = [numpy.get_include(), {str(ROOT / "cknn/_search/simd")!r}]
module = setuptools.Extension("_nearest_set", ["_nearest_set.pyx"], include_dirs=headers)
setuptools.setup(ext_modules=cythonize(module, include_path=[{str(ROOT)!r}]), script_args=["build_ext", "-i"])
"""


def _compiled() -> Callable:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        shutil.copy(ROOT / "benchmarks/_nearest_set.pyx", folder)
        subprocess.run([sys.executable, "-c", BUILD], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        sys.path.append(folder)
        return importlib.import_module("_nearest_set").kth_least


def heap(seed: int) -> Iterator[Result]:
    """A filter leaves few more than k rows to offer. A distance with no bound offers them all."""
    kth_least, rng = _compiled(), np.random.default_rng(seed)
    for k in 1, 5, 20, 100, 1000:
        for n_offered in sorted({k + k // 8 + 1, 30 * k, 200 * k, 1000 * k, 20_000}):
            lines = rng.random((max(200_000 // n_offered, 2), n_offered))
            buffer, by_heap = (best_time(partial(kth_least, lines, k, way), 0.02) for way in (False, True))
            assert_array_equal([buffer[1], by_heap[1]], [np.partition(lines, k - 1)[:, k - 1]] * 2)
            name = f"the buffer, {k} of {n_offered} offered"
            yield Result(name, buffer[0] / len(lines), "the heap", by_heap[0] / len(lines), None)
