"""Build a scan segment: the rows, and where it pays, the byte filter's panels."""

from collections import Counter

import numpy as np

from cknn._search.building import VALUES_PER_TASK, Builder
from cknn._search.calibration import Calibration, calibrate
from cknn._search.metric import Metric
from cknn._search.parts import LAYOUT, ScanSegment, TreeSegment, points_of
from cknn._search.storage import Table, aligned, aligned_columns
from cknn._search.tree import grow_tree
from cknn._threads import spans

# With fewer columns, neighbours are closer than a byte can tell. With more, its sums could overflow.
BYTE_WIDTHS = range(6, 32769)
MOST_RUNS = 4
FEWEST_SAMPLED_COPIES = 4
FEWEST_BYTE_ROWS = 64
FEWEST_SKETCHED_ROWS = 4000


def suits_bytes(metric: Metric, n_rows: int) -> bool:
    return (
        metric.norm in ("squares", "absolutes", "largest")
        and metric.point_width in BYTE_WIDTHS
        and n_rows >= FEWEST_BYTE_ROWS
    )


def plain_scan(builder: Builder, rows: np.ndarray) -> ScanSegment:
    float32_lanes = rows.itemsize <= 4 or builder.metric.kind == "cosine"
    return ScanSegment(builder.level, builder.metric, rows, float32_lanes)


def calibration_for(builder: Builder, n_rows: int, sample: np.ndarray) -> Calibration | None:
    if not suits_bytes(builder.metric, n_rows):
        return None
    points = points_of(builder.level, builder.metric, sample)
    return calibrate(builder.metric, points, with_axes=n_rows >= FEWEST_SKETCHED_ROWS)


def build_scan(
    builder: Builder, table: Table, sample: np.ndarray, calibration: Calibration | None
) -> ScanSegment:
    n_rows, width = table.shape
    sketches = None
    if calibration is not None and calibration.axes is not None:
        sketches = aligned_columns(n_rows, LAYOUT["sketch_width"], np.float32)
        sketcher = plain_scan(builder, np.empty((0, width)))
        sketcher.calibrate(calibration)

    def sketch(rows: np.ndarray, span: slice) -> None:
        if sketches is not None:
            sketcher.sketch(rows, sketches[span], builder.cancellation)

    types = builder.lossless_types(sample, np.uint8)
    rows = builder.store(table, types, lambda dtype: aligned(table.shape, dtype), sketch)
    scan = plain_scan(builder, rows)
    # Wide integers already take twice their room as float64, which leaves none for panels.
    if calibration is None or rows.itemsize > max(table.dtype.itemsize, 4):
        return scan

    panel_rows = builder.level.panel_rows
    order, boundaries = _set_copies_apart(builder, rows, sample)
    n_packed = int(boundaries[0])
    outline = None
    if sketches is not None:
        if order is not None:
            sketches[:n_packed] = sketches[order[:n_packed]]
        euclidean = Metric("minkowski", LAYOUT["sketch_width"])
        outline = TreeSegment(builder.level, euclidean, sketches[:n_packed], None, panel_rows, True)
        leaf_order = grow_tree(builder, outline).row_numbers
        order = leaf_order if order is None else np.concatenate([order[leaf_order], order[n_packed:]])
    n_panels = -(-n_packed // panel_rows)
    scan.calibrate(calibration)
    scan.use_panels(aligned((n_panels, scan.panel_bytes), np.uint8), order, boundaries, outline)
    builder.run(
        lambda span: scan.pack(span.start, span.stop, builder.cancellation),
        spans(n_panels, VALUES_PER_TASK // (panel_rows * width)),
    )
    return scan


def _set_copies_apart(
    builder: Builder, rows: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """An order that puts the copies of very common rows last, in runs, and the boundaries of those runs.

    No filter can tell copies apart, so each would be verified. A run is measured once.
    """
    counts = Counter(row.tobytes() for row in sample).most_common(MOST_RUNS)
    common = [np.frombuffer(row, sample.dtype) for row, count in counts if count >= FEWEST_SAMPLED_COPIES]
    if not common:
        return None, np.array([len(rows)], np.intp)
    runs = np.zeros(len(rows), np.uint8)

    def mark(span: slice) -> None:
        for run, row in enumerate(common, 1):
            runs[span][(rows[span] == row.astype(rows.dtype)).all(axis=1)] = run

    builder.run(mark, builder.row_spans(rows))
    runs[0] = 0  # The panels must not be empty.
    sizes = np.bincount(runs)
    return np.argsort(runs, kind="stable").astype(np.int32), np.cumsum(sizes[sizes > 0], dtype=np.intp)
