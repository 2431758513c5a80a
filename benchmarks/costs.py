"""Measure the constants by which "auto" weighs the searches: `python -m benchmarks.costs`.

They are nanoseconds of one core, of which only the ratios matter.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.data import generate
from benchmarks.timing import best_time, print_table
from cknn._search.byte_scan import cost as byte_scan
from cknn._search.float_scan import build as float_scan
from cknn._search.index import Index
from cknn._search.query.request import Request
from cknn._search.storage.store import Settings
from cknn._search.tree import cost as tree
from cknn.distances._resolve import resolve_metric

N_ROWS, N_QUERIES, BUDGET = 25_000, 256, 0.08
Line = tuple[str, float, float]  # a constant's name, its value, and what was measured


class Timing(NamedTuple):
    build: float
    query: float
    work: float


def _time(algorithm: str, width: int, p: float = 2, kind: str = "normal", n_rows: int = N_ROWS) -> Timing:
    rows, _, queries = generate(kind, n_rows, width, N_QUERIES)
    metric = resolve_metric("minkowski", p, None, width)
    build, index = best_time(lambda: Index.build(rows, metric, Settings(algorithm)), BUDGET)
    query, work = best_time(lambda: index.search_chunk(queries, Request(5), lambda _: None), BUDGET)
    return Timing(1e9 * build, 1e9 * query / N_QUERIES, work / N_QUERIES)


def _tree() -> Iterator[Line]:
    plain, cubic = _time("kd_tree", 8), _time("kd_tree", 8, 3)
    n_bytes, levels = N_ROWS * 8 * 8, math.log2(N_ROWS) - tree.LEAF_LEVELS
    yield "BUILD_PER_BYTE_AND_LEVEL", tree.BUILD_PER_BYTE_AND_LEVEL, plain.build / n_bytes / levels
    yield "PER_WORK_AND_LANE_BYTE", tree.PER_WORK_AND_LANE_BYTE, plain.query / plain.work / 8
    yield "POWERS_FACTOR", tree.POWERS_FACTOR, cubic.query / cubic.work / (plain.query / plain.work)
    fractional = _time("kd_tree", 8, 2.5)
    per_work = fractional.query / fractional.work
    yield "LOGARITHMS_FACTOR", tree.LOGARITHMS_FACTOR, per_work / (plain.query / plain.work)


def _float_scan() -> Iterator[Line]:
    plain, cubic = _time("brute", 5), _time("brute", 5, 3)
    n_bytes = N_ROWS * (5 + float_scan.EXTRA_COLUMNS) * 8
    yield "PER_QUERY", float_scan.PER_QUERY, _time("brute", 5, n_rows=200).query
    yield "PER_COPIED_VALUE", float_scan.PER_COPIED_VALUE, plain.build / N_ROWS / 5
    yield "PER_BYTE", float_scan.PER_BYTE, plain.query / n_bytes
    yield "POWERS_FACTOR", float_scan.POWERS_FACTOR, cubic.query / plain.query
    yield "LOGARITHMS_FACTOR", float_scan.LOGARITHMS_FACTOR, _time("brute", 5, 2.5).query / plain.query


def _byte_scan() -> Iterator[Line]:
    """LEVEL_FACTORS are how PER_VALUE changes with CKNN_SIMD, against the tree's cost of work."""
    widths = [24, 64]
    for norm, p in ("squares", 2), ("absolutes", 1), ("largest", math.inf):
        timings = [_time("brute", width, p) for width in widths]
        per_value, per_row = np.polyfit(widths, [timing.query / N_ROWS for timing in timings], 1)
        yield f"PER_VALUE, {norm}", byte_scan.PER_VALUE[norm], per_value
        yield f"PER_ROW, {norm}", byte_scan.PER_ROW, per_row
    per_value, per_row = np.polyfit(widths, [timing.build / N_ROWS for timing in timings], 1)
    yield "PACKING_PER_VALUE", byte_scan.PACKING_PER_VALUE, per_value - float_scan.PER_COPIED_VALUE
    yield "PACKING_PER_ROW", byte_scan.PACKING_PER_ROW, per_row

    repeated, distinct = (_time("brute", 24, 1, kind).query for kind in ("duplicates", "uniform"))
    yield "PER_VERIFIED_ROW", byte_scan.PER_VERIFIED_ROW, (repeated - distinct) / 100

    trees, scans = ([_time(algorithm, width) for width in (6, 10)] for algorithm in ("kd_tree", "brute"))
    share, per_query = np.polyfit([timing.query for timing in trees], [timing.query for timing in scans], 1)
    yield "PANEL_TREE_SHARE", byte_scan.PANEL_TREE_SHARE, share
    yield "PANEL_TREE_PER_QUERY", byte_scan.PANEL_TREE_PER_QUERY, per_query
    extra = scans[1].build - _time("brute", 10, 1).build
    yield "PANEL_TREE_PER_ROW", byte_scan.PANEL_TREE_PER_ROW, extra / N_ROWS


def main() -> None:
    lines = [
        (measure.__name__[1:], name, f"{value:.3g}", f"{measured:.3g}")
        for measure in (_tree, _float_scan, _byte_scan)
        for name, value, measured in measure()
    ]
    print_table(["search", "constant", "value", "measured"], lines)


if __name__ == "__main__":
    main()
