from collections.abc import Iterable

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.segment import Segment
from cknn._search.workspace import Cancellation

CUT_BYTES: int
FAN_OUT: int

class TreeSegment(Segment):
    columns: np.ndarray
    row_numbers: np.ndarray
    nodes: np.ndarray
    cuts: np.ndarray
    node_bytes: int
    leaf_size: int
    def __init__(
        self, metric: Metric, columns: np.ndarray, rows: np.ndarray | None, leaf_size: int, full_leaves: bool
    ) -> None: ...
    def split(
        self, numbers: np.ndarray, start: int, stop: int, cut: np.ndarray, cancellation: Cancellation
    ) -> int: ...
    def grow(
        self,
        numbers: np.ndarray,
        start: int,
        stop: int,
        nodes: np.ndarray,
        cuts: np.ndarray,
        cancellation: Cancellation,
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def use_arrays(self, row_numbers: np.ndarray | None, nodes: np.ndarray, cuts: np.ndarray) -> None: ...
    def set_root(self, nodes: np.ndarray, cuts: np.ndarray, subtree_roots: Iterable[int]) -> None: ...
