"""Choose the SIMD level, and load the modules that were compiled for it."""

import functools
import importlib
import os


cdef extern from "cpu.h":
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()
    bint cpu_runs_neon()
    bint cpu_runs_neon_dot()


@functools.cache
def available_levels():
    """The levels that this CPU can run, slowest first."""
    runs = {
        "baseline": True,
        "neon": cpu_runs_neon(),
        "neondot": cpu_runs_neon_dot(),
        "avx2": cpu_runs_avx2(),
        "avx512": cpu_runs_avx512(),
    }
    return tuple([name for name in runs if runs[name]])


def current_level():
    levels = available_levels()
    level = os.environ.get("CKNN_SIMD") or levels[len(levels) - 1]
    if level not in levels:
        raise ValueError(f"CKNN_SIMD is {level!r}, but this CPU runs only {', '.join(levels)}.")
    return level


@functools.cache
def kernel(level, name, lane_bits):
    """A compiled variant of a `_simd.pyx` file. `name` is its folder and its own, as in "tree.build_simd"."""
    return importlib.import_module(f"cknn._kernels.{level}_float{lane_bits}.{name}")
