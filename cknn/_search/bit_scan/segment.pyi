import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.segment import Segment

LINE_WORDS: int
PANEL_ROWS: int

def write_panels(packed: np.ndarray, order: np.ndarray, out: np.ndarray) -> None: ...

class BitScanSegment(Segment):
    panels: np.ndarray
    row_numbers: np.ndarray
    starts: np.ndarray
    def __init__(
        self, metric: Metric, panels: np.ndarray, row_numbers: np.ndarray, starts: np.ndarray
    ) -> None: ...
