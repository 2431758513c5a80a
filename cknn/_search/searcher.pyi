import numpy as np

from cknn._search.levels import Level
from cknn._search.metric import Metric
from cknn._search.segments import Segment
from cknn._search.workspace import Cancellation

class Searcher:
    def __init__(self, segments: tuple[Segment, ...]) -> None: ...
    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        skip: np.ndarray | None = None,
        excluded: np.ndarray | None = None,
        radius: np.ndarray | None = None,
        after_row: np.ndarray | None = None,
        *,
        positions: np.ndarray | None = None,
        first_number: int = 0,
        out: tuple[np.ndarray | None, np.ndarray] | None = None,
        cancellation: Cancellation | None = None,
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def within(
        self,
        queries: np.ndarray,
        radius: np.ndarray,
        skip: np.ndarray | None,
        positions: np.ndarray,
        first_number: int,
        counts: np.ndarray,
        most_pairs: int,
        cancellation: Cancellation,
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def work_of(self, queries: np.ndarray, k: int) -> float: ...
    def measure_all(
        self, queries: np.ndarray, first_number: int, out: np.ndarray, cancellation: Cancellation
    ) -> None: ...

def keep_nearest(
    level: Level, any_metric: Metric, distances: np.ndarray, rows: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]: ...
