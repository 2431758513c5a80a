import numpy as np

from cknn._search.byte_scan.calibration import Calibration
from cknn._search.distance.metric import Metric
from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.tree.segment import TreeSegment

SKETCH_WIDTH: int

class Quantizer:
    panel_rows: int
    panel_bytes: int
    calibration: Calibration
    def __init__(self, metric: Metric, calibration: Calibration, level: str | None = None) -> None: ...
    def centred(self, rows: np.ndarray) -> np.ndarray: ...
    def sketch(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray: ...
    def pack(self, rows: np.ndarray, order: np.ndarray | None, out: np.ndarray) -> None: ...

class LeadingPanels:
    quantizer: Quantizer
    axes: np.ndarray
    panels: np.ndarray
    def __init__(self, quantizer: Quantizer, axes: np.ndarray, panels: np.ndarray) -> None: ...

class ByteScanSegment(FloatScanSegment):
    quantizer: Quantizer
    panels: np.ndarray
    row_numbers: np.ndarray | None
    boundaries: np.ndarray
    panel_tree: TreeSegment | None
    leading: LeadingPanels | None
    def lead_with(self, leading: LeadingPanels) -> None: ...
    def __init__(
        self,
        rows: np.ndarray,
        quantizer: Quantizer,
        panels: np.ndarray,
        row_numbers: np.ndarray | None,
        boundaries: np.ndarray,
        panel_tree: TreeSegment | None,
    ) -> None: ...
