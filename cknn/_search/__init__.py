"""Exact nearest-neighbour search. docs/architecture.md has the way of a fit and of a query, and a glossary.

Every search has one shape. A cheap vector *filter* gives proven lower bounds; rows that it cannot rule
out wait in a *shortlist*; the survivors get the *distance of record*; and the *nearest set* keeps the
least by (distance, row). Only the last two decide anything, so the choice of filter changes speed alone.

    index.py, collect.py       the index, its one way to search, and gathering what that finds
    within.py                  radius searches that need no distances
    held_rows.py, saving.py    reading rows back by number; the index in a saved file
    filtering.py               three ways to search where only some rows are allowed
    choose.py, structure.py    which search structure a segment gets
    ledger.pyx                 when real queries have shown that choice to be wrong
    query/                     a request, its batches and chunks, and the lists that come back
    tree/, *_scan/             one folder for each search structure, each with its kind of segment
    results/                   a query's shortlist and nearest set
    distance/                  the distance of record, and the filters' bounds on it
    storage/                   reading rows, and the index's own copy of them
    simd/, workspace.pyx       vector operations; one thread's scratch memory

A file named *_simd.pyx is compiled once for each SIMD level, and each lane type on its first line.
"""

from cknn._machine import usable_cores
from cknn._search.simd.levels import available_levels, current_level


def build_info() -> dict[str, object]:
    """The SIMD level in use, the levels that this CPU can run, and the default number of threads.

    Returns
    -------
    dict
        With the keys "simd", "simd_available" and "threads".

    Examples
    --------
    >>> import cknn
    >>> "baseline" in cknn.build_info()["simd_available"]
    True
    """
    return {
        "simd": current_level(),
        "simd_available": list(available_levels()),
        "threads": usable_cores(),
    }
