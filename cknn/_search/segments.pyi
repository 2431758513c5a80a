from collections.abc import Iterable

import numpy as np

from cknn._search.coder import Coder
from cknn._search.levels import Level
from cknn._search.metric import Metric
from cknn._search.workspace import Cancellation

FAN_OUT: int
SKETCH_WIDTH: int

class Segment:
    metric: Metric
    level: Level
    rows: np.ndarray
    shape: tuple[int, int]
    dtype: np.dtype
    block_size: int
    nanoseconds_per_query: float
    def __len__(self) -> int: ...
    def read_into(self, out: np.ndarray, start: int) -> None: ...

class TreeSegment(Segment):
    columns: np.ndarray
    row_numbers: np.ndarray
    node_bytes: int
    leaf_size: int
    def __init__(
        self,
        level: Level,
        metric: Metric,
        columns: np.ndarray,
        rows: np.ndarray | None,
        leaf_size: int,
        full_leaves: bool,
    ) -> None: ...
    def split(self, numbers: np.ndarray, start: int, stop: int, cancellation: Cancellation) -> int: ...
    def grow(
        self, numbers: np.ndarray, start: int, stop: int, nodes: np.ndarray, cancellation: Cancellation
    ) -> np.ndarray: ...
    def locate(self, queries: np.ndarray, grain: int, out: np.ndarray) -> None: ...
    def crown(self, nodes: np.ndarray, subtree_roots: Iterable[int]) -> None: ...

class ScanSegment(Segment):
    coder: Coder | None
    outline: TreeSegment | None
    def __init__(self, level: Level, metric: Metric, rows: np.ndarray, float32_lanes: bool) -> None: ...
    def use_panels(
        self,
        coder: Coder,
        panels: np.ndarray,
        order: np.ndarray | None,
        boundaries: np.ndarray,
        outline: TreeSegment | None,
    ) -> None: ...
