"""A byte scan's arrays in a saved file, and the checks of all that a search follows in them."""

from typing import Any

import numpy as np

from cknn._search.byte_scan.calibration import BYTE_WIDTHS, Calibration
from cknn._search.byte_scan.leading import AXIS_STEP, WideSegment, leading_quantizer, may_lead
from cknn._search.byte_scan.segment import SKETCH_WIDTH, ByteScanSegment, LeadingPanels, Quantizer
from cknn._search.distance.metric import Metric
from cknn._search.storage.saved_arrays import SavedArrays, are_stored_rows, ascend, checked_order, require
from cknn._search.tree import saved as saved_tree
from cknn._search.tree.segment import TreeSegment

# Raise the first whenever layout.pxd changes, or codes.pxd changes what a code stands for.
LAYOUT = (1, saved_tree.LAYOUT)


def arrays(segment: ByteScanSegment) -> dict[str, Any]:
    tree, leading = segment.panel_tree, segment.leading
    n_panels = -(-segment.boundaries[0] // segment.quantizer.panel_rows)
    return {
        **segment.quantizer.calibration._asdict(),
        "panels": segment.panels[:n_panels],
        "row_numbers": segment.row_numbers,
        "boundaries": segment.boundaries,
        "panel_tree": None if tree is None else {"nodes": tree.nodes, "cuts": tree.cuts},
        "leading": None if leading is None else {"axes": leading.axes, "panels": leading.panels},
    }


def from_arrays(metric: Metric, rows: np.ndarray, order: Any, saved: SavedArrays) -> ByteScanSegment | None:
    width = metric.point_width
    require(metric.norm in ("squares", "absolutes", "largest") and width in BYTE_WIDTHS, "kind")
    require(order is None and are_stored_rows(rows), "rows")
    padded_width = -(-width // 16) * 16
    calibration = Calibration(
        saved.finite("centre", float, width),
        saved.finite("scales", float, width),
        saved.number("unit", 1e-280, 1e280),
        saved.number("typical_norm", 0.0, np.inf),
        saved.finite("axes", np.float32, SKETCH_WIDTH, padded_width) if saved.has("axes") else None,
    )
    require(0 <= calibration.scales.min() <= calibration.scales.max() < 1e290, "scales")
    require(calibration.axes is None or np.abs(calibration.axes).max() <= 1, "axes")
    quantizer = Quantizer(metric, calibration)
    boundaries = saved.array("boundaries", np.intp, None)
    require(
        len(boundaries) and boundaries[0] > 0 and ascend(boundaries) and boundaries[-1] == len(rows), "runs"
    )
    n_packed = int(boundaries[0])
    n_panels = -(-n_packed // quantizer.panel_rows)
    panels = saved.array("panels", np.uint8, n_panels, quantizer.panel_bytes)
    numbers = checked_order(saved.fields["row_numbers"], len(rows)) if saved.has("row_numbers") else None

    # Only its own marks keep a search from the vacant places of the last panel.
    last = slice((n_panels - 1) * quantizer.panel_rows, n_packed)
    repacked = np.empty_like(panels[-1:])
    quantizer.pack(rows[last if numbers is None else numbers[last]], None, repacked)
    vacant = slice(last.stop - last.start, quantizer.panel_rows)
    marks = [
        each[0, : 12 * quantizer.panel_rows].view(np.int32).reshape(3, -1) for each in (panels[-1:], repacked)
    ]
    require((marks[0][:, vacant] == marks[1][:, vacant]).all(), "panels")

    tree = None
    if saved.has("panel_tree"):
        require(calibration.axes is not None and metric.norm == "squares", "panel tree")
        # Only the boxes are searched, so the sketches need only a shape.
        sketches = np.broadcast_to(np.float32(0), (n_packed, SKETCH_WIDTH))
        tree = TreeSegment(
            Metric("euclidean", SKETCH_WIDTH, norm="squares"), sketches, None, quantizer.panel_rows, True
        )
        if not saved_tree.use_nodes(tree, None, saved.part("panel_tree")):
            return None
    # Panels that a mapped segment added would be each process's own.
    kind = WideSegment if may_lead(metric, len(rows)) and rows.flags.writeable else ByteScanSegment
    segment = kind(rows, quantizer, panels, numbers, boundaries, tree)
    if saved.has("leading"):
        leading = saved.part("leading")
        axes = leading.finite("axes", np.float32, None, padded_width)
        require(metric.norm == "squares" and 0 < len(axes) <= width and len(axes) % AXIS_STEP == 0, "axes")
        require(np.abs(axes).max() <= 1, "axes")
        coder = leading_quantizer(quantizer, len(axes), metric.level)
        segment.lead_with(
            LeadingPanels(coder, axes, leading.array("panels", np.uint8, n_panels, coder.panel_bytes))
        )
    return segment
