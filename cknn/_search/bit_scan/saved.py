"""A bit scan's arrays in a saved file, and the checks of all that a search follows in them."""

from typing import Any

import numpy as np

from cknn._search.bit_scan.segment import LINE_WORDS, PANEL_ROWS, BitScanSegment
from cknn._search.distance.metric import Metric
from cknn._search.storage.saved_arrays import SavedArrays, checked_order, require

# Raise it whenever layout.pxd changes, or the meaning of what it describes.
LAYOUT = 1


def arrays(segment: BitScanSegment) -> dict[str, Any]:
    return {"panels": segment.panels, "row_numbers": segment.row_numbers, "starts": segment.starts}


def from_arrays(metric: Metric, rows: np.ndarray, order: Any, saved: SavedArrays) -> BitScanSegment:
    require(metric.counts_bits and order is None and isinstance(rows, np.ndarray), "kind")
    n_rows, width = rows.shape
    starts = saved.array("starts", np.int32, width + 2)
    require(starts[0] == 0 and starts[-1] == n_rows and (starts[1:] >= starts[:-1]).all(), "starts")
    panels = saved.array("panels", np.uint32, -(-n_rows // PANEL_ROWS), width + 1, LINE_WORDS)
    return BitScanSegment(metric, panels, checked_order(saved.fields["row_numbers"], n_rows), starts)
