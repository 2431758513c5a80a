"""Exact nearest-neighbour search.

Every search has one shape. A cheap vector *filter* gives proven lower bounds; rows that it cannot rule
out wait in a *shortlist*; the survivors get the *distance of record*; and the *nearest-k set* keeps the
least by (distance, row). Only the last two decide anything, so the choice of filter changes speed alone.

    index.py, batches.py          what estimators call; queries shared among threads
    choice.py, tree.py, scan.py   building a segment: which structure, and its arrays
    searcher.pyx, segments.pyx    the compiled fronts of searching and building
    structs.pxd                   the memory layouts
    kernels/                      the loops, compiled once per SIMD level over simd.h
"""

from cknn._search.index import Chunk, Index
from cknn._search.levels import available_levels, current_level
from cknn._search.matrices import merge_nearest, pairwise
from cknn._search.metric import Metric
from cknn._threads import usable_cores

__all__ = ["Chunk", "Index", "Metric", "build_info", "merge_nearest", "pairwise"]


def build_info() -> dict[str, object]:
    """The SIMD level in use, the levels that this CPU can run, and the default number of threads.

    Examples
    --------
    >>> import cknn
    >>> "baseline" in cknn.build_info()["simd_available"]
    True
    """
    return {
        "simd": current_level().name,
        "simd_available": list(available_levels()),
        "threads": usable_cores(),
    }
