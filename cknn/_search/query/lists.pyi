from typing import Any

import numpy as np

class NeighbourLists:
    distances: np.ndarray
    rows: np.ndarray
    offsets: Any
    numbers: Any
    source: Any
    voters: Any
    def __init__(
        self,
        distances: np.ndarray,
        rows: np.ndarray,
        offsets: np.ndarray | None = None,
        numbers: np.ndarray | None = None,
        source: Any = None,
        voters: Any = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    @property
    def lines(self) -> slice | np.ndarray: ...
    def further_ties(
        self, lines: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int
    ) -> NeighbourLists: ...
    def split_into(self, out: np.ndarray, values: np.ndarray) -> None: ...
    def copy_into(self, starts: np.ndarray, rows: np.ndarray, distances: np.ndarray | None) -> None: ...
    def copy_pairs_into(self, starts: np.ndarray, pairs: np.ndarray) -> None: ...
