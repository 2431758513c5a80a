from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from cknn.neighbors.voters import Voters

class Output(IntEnum):
    LABELS = 0
    CODES = 1
    PROBABILITIES = 2
    MEANS = 3
    MEANS_AND_STDS = 4

class Vote:
    depth: int
    include_ties: bool
    def __init__(
        self,
        voters: Voters,
        output: Output,
        n_queries: int,
        ks: int | np.ndarray,
        weights: Any,
        tie_break: str,
        include_ties: bool,
    ) -> None: ...
    def count(
        self,
        page: tuple,
        positions: np.ndarray | None = None,
        ties: Callable[[np.ndarray, np.ndarray, np.ndarray, int], tuple] | None = None,
    ) -> None: ...
    def result(self) -> Any: ...
