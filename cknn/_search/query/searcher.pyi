from collections.abc import Callable
from typing import final

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.ledger import Ledger
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._search.segment import Segment
from cknn._search.storage.table import Table
from cknn._search.workspace import Cancellation

@final
class Origin:
    def __init__(
        self,
        searcher: Searcher,
        request: Request,
        table: np.ndarray | None,
        first_number: int = 0,
        cancellation: Cancellation | None = None,
    ) -> None: ...

class Searcher:
    metric: Metric
    n_rows: int
    def __init__(
        self,
        segments: tuple[Segment, ...],
        ledger: Ledger | None = None,
        n_rows: int | None = None,
        excluded: np.ndarray | None = None,
    ) -> None: ...
    def _line_up(self, segments: tuple[Segment, ...], ledger: Ledger | None) -> None: ...
    @property
    def segments(self) -> tuple[Segment, ...]: ...
    def search(
        self,
        queries: Table | None,
        request: Request,
        consume: Callable[[NeighbourLists], object] | None,
        numbers: range | None = None,
    ) -> None: ...
    def search_chunk(
        self,
        queries: np.ndarray,
        request: Request,
        consume: Callable[[NeighbourLists], object] | None,
        places: np.ndarray | None = None,
        first_number: int = 0,
        cancellation: Cancellation | None = None,
    ) -> int: ...
    def search_positions(
        self,
        segment: Segment,
        span: slice,
        request: Request,
        consume: Callable[[NeighbourLists], object] | None,
        cancellation: Cancellation,
    ) -> None: ...
    def measure_all(
        self, queries: np.ndarray, first_number: int, out: np.ndarray, cancellation: Cancellation
    ) -> None: ...
