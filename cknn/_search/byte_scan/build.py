"""Build a byte scan: the rows, their panels, and where it pays, a tree over the panels."""

import numpy as np

from cknn._search.byte_scan.calibration import calibration_for
from cknn._search.byte_scan.cost import cost
from cknn._search.byte_scan.leading import WideSegment, may_lead
from cknn._search.byte_scan.segment import SKETCH_WIDTH, ByteScanSegment, Quantizer
from cknn._search.distance.metric import Metric
from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.storage.aligned import aligned, aligned_columns
from cknn._search.storage.budget import leaves_room
from cknn._search.storage.store import Builder
from cknn._search.structure import Structure, Survey, repeated_rows
from cknn._search.tree.build import grow_tree
from cknn._search.tree.segment import TreeSegment

MOST_RUNS = 4
FEWEST_SAMPLED_COPIES = 4


def _build(survey: Survey) -> FloatScanSegment:
    builder, table, sample = survey.builder, survey.table, survey.sample
    calibration = survey.once(calibration_for)
    assert calibration is not None
    quantizer = Quantizer(survey.metric, calibration)
    n_rows = table.shape[0]
    common = [row for row, count in survey.once(repeated_rows)[:MOST_RUNS] if count >= FEWEST_SAMPLED_COPIES]
    panels = aligned((-(-n_rows // quantizer.panel_rows), quantizer.panel_bytes), np.uint8)
    sketches = None if calibration.axes is None else aligned_columns(n_rows, SKETCH_WIDTH, np.float32)
    keeps_order = sketches is None and not common

    def pack(rows: np.ndarray, span: slice, order: np.ndarray | None = None) -> None:
        quantizer.pack(rows, order, panels[span.start // quantizer.panel_rows :])

    def encode(rows: np.ndarray, span: slice) -> None:
        if keeps_order:
            pack(rows, span)
        elif sketches is not None:
            quantizer.sketch(rows, sketches[span])

    rows = builder.store_rows(table, sample, encode, quantizer.panel_rows)
    if not leaves_room(table, rows.itemsize):
        return FloatScanSegment(survey.metric, rows)
    kind = WideSegment if may_lead(survey.metric, n_rows) else ByteScanSegment
    if keeps_order:
        return kind(rows, quantizer, panels, None, np.array([n_rows], np.intp), None)

    order, boundaries = _set_copies_apart(builder, rows, common)
    packed = order[: boundaries[0]]
    panel_tree = None
    if sketches is not None:
        if common:
            sketches[: len(packed)] = sketches[packed]
        panel_tree = _panel_tree(builder, sketches[: len(packed)], quantizer.panel_rows)
        packed[:] = packed[panel_tree.row_numbers] if common else panel_tree.row_numbers
    builder.run(
        lambda span: pack(rows, span, packed[span]),
        builder.row_spans(rows[: len(packed)], quantizer.panel_rows),
    )
    return kind(rows, quantizer, panels, order, boundaries, panel_tree)


def _panel_tree(builder: Builder, sketches: np.ndarray, panel_rows: int) -> TreeSegment:
    euclidean = Metric("euclidean", SKETCH_WIDTH, norm="squares")
    return grow_tree(builder, TreeSegment(euclidean, sketches, None, panel_rows, True))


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


BYTE_SCAN = Structure("brute", lambda survey: survey.once(calibration_for) is not None, cost, _build)
