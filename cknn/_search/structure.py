"""What a way of searching must offer, and what is known of a table when one is chosen."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cknn._search.segment import Segment
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table, at_hand, sample_rows


def fewest_sampled(width: int) -> int:
    """Enough rows for a median. Fewer of very wide ones, of which a table seldom has many."""
    return min(max((1 << 15) // width, 15), 65)


class Trial(NamedTuple):
    """What a few queries to a tree on a sample show."""

    tree_work: float  # of one query to the whole table
    n_copies: float  # of a typical row, in the whole table
    lane_bytes: int
    unevenness: float = 1  # a row's depth in the sample's tree, against that in an even one


class Survey:
    """A table that is about to become a segment. There is a `trial` only where the choice is in doubt."""

    def __init__(self, builder: Builder, table: Table) -> None:
        self.builder = builder
        self.metric = builder.metric
        self.table = table = at_hand(table)
        self.n_rows, self.width = table.shape
        self.k = min(builder.settings.n_neighbors, self.n_rows)
        self.sample = sample_rows(table, min(max(self.n_rows // 64, fewest_sampled(self.width)), 268))
        self.trial: Trial | None = None
        self._findings: dict[Callable, Any] = {}

    def once[Finding](self, find: Callable[[Survey], Finding]) -> Finding:
        """For work that judging a structure and building it have in common."""
        if find not in self._findings:
            self._findings[find] = find(self)
        return self._findings[find]

    def known[Finding](self, find: Callable[[Survey], Finding]) -> Finding | None:
        """What `once` has found, if it has been asked."""
        return self._findings.get(find)


def repeated_rows(survey: Survey) -> list[tuple[np.ndarray, int]]:
    """The rows that the sample holds more than once, and how often, the commonest first."""
    sample = survey.sample
    rows = np.ascontiguousarray(sample).view((np.void, sample[0].nbytes)).ravel().tolist()
    counts = Counter(rows).most_common() if len(set(rows)) < len(rows) else []
    return [(np.frombuffer(row, sample.dtype), count) for row, count in counts if count > 1]


class Cost(NamedTuple):
    """In nanoseconds of one core. A wrong figure costs speed alone."""

    build: float
    query: float
    per_work: float = 0.4  # as its search counts work; this is a vector operation of a scan


class Structure(NamedTuple):
    algorithm: str
    suits: Callable[[Survey], bool]
    cost: Callable[[Survey], Cost]
    build: Callable[[Survey], Segment]
