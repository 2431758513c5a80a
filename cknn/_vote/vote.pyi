from collections.abc import Callable
from enum import IntEnum
from typing import Any, final

import numpy as np

from cknn._search.query.lists import NeighbourLists
from cknn._vote.voters import Voters

class Output(IntEnum):
    LABELS = 0
    CODES = 1
    PROBABILITIES = 2
    MEANS = 3
    MEANS_AND_STDS = 4

@final
class Vote:
    depth: Any
    voteless: np.ndarray
    needs_order: bool
    weigh: Callable | None
    include_ties: bool
    def __init__(
        self,
        voters: Voters,
        output: Output,
        n_queries: int,
        ks: int | np.ndarray | None,
        weights: Any,
        tie_break: str,
        include_ties: bool,
    ) -> None: ...
    def count(self, lists: NeighbourLists, kernel: np.ndarray | None = None) -> None: ...
    def result(self) -> Any: ...
