from typing import final

import numpy as np

from cknn._search.query.lists import NeighbourLists

@final
class Boxer:
    def __init__(self, n_rows: int, n_queries: int) -> None: ...
    def write_lists(self, out: np.ndarray, lists: NeighbourLists) -> None: ...
    def add_pairs(self, out: set[tuple[int, int]], lists: NeighbourLists) -> None: ...
