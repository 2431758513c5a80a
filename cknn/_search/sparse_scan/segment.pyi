from typing import Any

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric
from cknn._search.segment import Segment
from cknn._search.workspace import Cancellation

ROW_GROUP: int

def count_columns(ids: np.ndarray, n_ids: int) -> np.ndarray: ...

class SparseSegment(Segment):
    table: SparseRows
    by_column: Any
    def __init__(self, metric: Metric, table: SparseRows) -> None: ...
    def use_columns(self, by_column: Any) -> None: ...
    def write_columns(
        self, id_array: np.ndarray, slot_array: np.ndarray, start: int, stop: int, cancellation: Cancellation
    ) -> None: ...
