from collections.abc import Callable

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.ledger import Ledger

class Segment:
    metric: Metric
    rows: np.ndarray
    shape: tuple[int, int]
    dtype: np.dtype
    algorithm: str
    block_size: int
    inline_queries: int
    ledger: Ledger | None
    nanoseconds_per_query: float
    def __init__(self, metric: Metric, rows: np.ndarray) -> None: ...
    def __len__(self) -> int: ...
    def read_into(self, out: np.ndarray, start: int) -> None: ...
    def anticipate(self, n_queries: int, threads: int) -> None: ...
    def shares_rows(self, n_queries: int, k: int) -> bool: ...
    def order(self, queries: np.ndarray, run: Callable) -> np.ndarray | None: ...
