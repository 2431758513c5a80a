"""Build a scan segment: the rows, and where it pays, the byte filter's panels."""

from collections import Counter
from functools import partial

import numpy as np

from cknn._search.building import Builder
from cknn._search.calibration import Calibration, calibrate
from cknn._search.coder import Coder
from cknn._search.memory import aligned, aligned_columns
from cknn._search.metric import Metric
from cknn._search.rows import points_of
from cknn._search.segments import SKETCH_WIDTH, ScanSegment, TreeSegment
from cknn._search.tables import Table
from cknn._search.tree import grow_tree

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
    store = partial(
        builder.store, table, builder.lossless_types(sample, np.uint8), partial(aligned, table.shape)
    )
    if calibration is None:
        return plain_scan(builder, store())
    coder = Coder(builder.level, builder.metric, calibration)
    n_rows, common = table.shape[0], _common_rows(sample)
    panels = aligned((-(-n_rows // coder.panel_rows), coder.panel_bytes), np.uint8)
    sketches = None if calibration.axes is None else aligned_columns(n_rows, SKETCH_WIDTH, np.float32)
    keeps_order = sketches is None and not common

    def pack(rows: np.ndarray, span: slice, order: np.ndarray | None = None) -> None:
        coder.pack(rows, order, panels[span.start // coder.panel_rows :], builder.cancellation)

    def encode(rows: np.ndarray, span: slice) -> None:
        if keeps_order:
            pack(rows, span)
        elif sketches is not None:
            coder.sketch(rows, sketches[span], builder.cancellation)

    rows = store(encode, coder.panel_rows)
    scan = plain_scan(builder, rows)
    # Wide integers already take twice their room as float64, which leaves none for panels.
    if rows.itemsize > max(table.dtype.itemsize, 4):
        return scan
    if keeps_order:
        scan.use_panels(coder, panels, None, np.array([n_rows], np.intp), None)
        return scan

    order, boundaries = _set_copies_apart(builder, rows, common)
    packed = order[: boundaries[0]]
    outline = None
    if sketches is not None:
        if common:
            sketches[: len(packed)] = sketches[packed]
        outline = _outline(builder, sketches[: len(packed)], coder.panel_rows)
        packed[:] = packed[outline.row_numbers] if common else outline.row_numbers
    builder.run(
        lambda span: pack(rows, span, packed[span]), builder.row_spans(rows[: len(packed)], coder.panel_rows)
    )
    scan.use_panels(coder, panels, order, boundaries, outline)
    return scan


def _outline(builder: Builder, sketches: np.ndarray, panel_rows: int) -> TreeSegment:
    euclidean = Metric("minkowski", SKETCH_WIDTH)
    return grow_tree(builder, TreeSegment(builder.level, euclidean, sketches, None, panel_rows, True))


def _common_rows(sample: np.ndarray) -> list[np.ndarray]:
    as_bytes = np.ascontiguousarray(sample).view(f"V{sample[0].nbytes}")
    counts = Counter(as_bytes.ravel().tolist()).most_common(MOST_RUNS)
    return [np.frombuffer(row, sample.dtype) for row, count in counts if count >= FEWEST_SAMPLED_COPIES]


def _set_copies_apart(
    builder: Builder, rows: np.ndarray, common: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """An order that puts the copies of very common rows last, in runs, and the boundaries of those runs.

    No filter can tell copies apart, so each would be verified. A run is measured once.
    """
    if not common:
        return np.arange(len(rows), dtype=np.int32), np.array([len(rows)], np.intp)
    runs = np.zeros(len(rows), np.uint8)

    def mark(span: slice) -> None:
        for run, row in enumerate(common, 1):
            runs[span][(rows[span] == row.astype(rows.dtype)).all(axis=1)] = run

    builder.run(mark, builder.row_spans(rows))
    runs[0] = 0  # The panels must not be empty.
    sizes = np.bincount(runs)
    return np.argsort(runs, kind="stable").astype(np.int32), np.cumsum(sizes[sizes > 0], dtype=np.intp)
