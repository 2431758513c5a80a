"""Choose between the tree and the scan, and build the one chosen."""

from cknn._search.building import Builder
from cknn._search.parts import Segment
from cknn._search.scan import build_scan, calibration_for
from cknn._search.storage import Table, sample_rows
from cknn._search.tree import build_tree, suits_tree


def build_segment(builder: Builder, table: Table, algorithm: str, leaf_size: int | None, k: int) -> Segment:
    n_rows, width = table.shape
    sample = sample_rows(table, min(max(n_rows // 64, 65), 268))
    if algorithm == "auto":
        algorithm = "kd_tree" if width <= 10 else "brute"
    if algorithm == "kd_tree" and suits_tree(builder.metric):
        segment = build_tree(builder, table, sample, leaf_size)
        segment.nanoseconds_per_query = 200 * 1.4 ** min(width, 16)
    else:
        segment = build_scan(builder, table, sample, calibration_for(builder, n_rows, sample))
        segment.nanoseconds_per_query = 500 + n_rows * (width + 16) / 400
    return segment
