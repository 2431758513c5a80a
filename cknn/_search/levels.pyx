"""Choose the SIMD level, and load its kernels."""

import functools
import importlib
import os


cdef extern from "cpu.h":
    bint cpu_runs_avx2()
    bint cpu_runs_avx512()
    bint cpu_runs_neon()


LANE_KERNELS = ("tree_build", "tree_search", "lane_scan")
KERNELS = {
    "float32": (*LANE_KERNELS, "byte_pack", "byte_scan", "short_sort"),
    "float64": (*LANE_KERNELS, "intake", "ranking", "record"),
}


cdef class Level:
    """The kernels compiled for one instruction set."""

    def __init__(self, str name):
        self.name = name
        for lane_type, modules in KERNELS.items():
            for module in modules:
                path = f"cknn._search.kernels.{name}_{lane_type}.{module}"
                importlib.import_module(path).install(<size_t>&self.kernels)


@functools.cache
def available_levels():
    """The levels that this CPU can run, slowest first."""
    runs = {"baseline": True, "neon": cpu_runs_neon(), "avx2": cpu_runs_avx2(), "avx512": cpu_runs_avx512()}
    return tuple([name for name in runs if runs[name]])


@functools.cache
def load_level(name):
    if name not in available_levels():
        raise ValueError(f"CKNN_SIMD is {name!r}, but this CPU runs only {', '.join(available_levels())}.")
    return Level(name)


def current_level():
    return load_level(os.environ.get("CKNN_SIMD") or available_levels()[len(available_levels()) - 1])
