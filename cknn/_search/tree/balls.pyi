from typing import Any, final

import numpy as np

from cknn._search.query.request import Request
from cknn._search.segment import Segment
from cknn._search.tree.segment import TreeSegment
from cknn._search.workspace import Cancellation

def balls_of(segments: tuple[Segment, ...]) -> Balls | None: ...

@final
class Balls:
    segments: tuple[Segment, ...]
    counts_only: bool
    later_only: bool
    def __init__(self, tree: TreeSegment) -> None: ...
    def search_chunk(
        self,
        queries: np.ndarray,
        request: Request,
        consume: Any,
        places: np.ndarray | None = None,
        first_number: int = 0,
        cancellation: Cancellation | None = None,
    ) -> None: ...
