import numpy as np

from cknn._search.calibration import Calibration
from cknn._search.levels import Level
from cknn._search.metric import Metric
from cknn._search.workspace import Cancellation

class Coder:
    panel_rows: int
    panel_bytes: int
    def __init__(self, level: Level, metric: Metric, calibration: Calibration) -> None: ...
    def sketch(self, rows: np.ndarray, out: np.ndarray, cancellation: Cancellation) -> None: ...
    def pack(
        self, rows: np.ndarray, order: np.ndarray | None, out: np.ndarray, cancellation: Cancellation
    ) -> None: ...
