"""What building any segment needs: the settings, the threads, and the copy of the rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.storage.aligned import aligned
from cknn._search.storage.bad_values import refuse_values
from cknn._search.storage.reading import copy_rows
from cknn._search.storage.table import Table, slab_rows
from cknn._search.workspace import Cancellation
from cknn._threads import run, spans

# A piece of a table this large stays in cache between steps.
VALUES_PER_TASK = 1 << 18
# Fewer are done before a second thread has woken.
FEWEST_SHARED_VALUES = 1 << 18
UINT8, FLOAT32, FLOAT64 = map(np.dtype, (np.uint8, np.float32, np.float64))


class Settings(NamedTuple):
    algorithm: str = "auto"
    leaf_size: int | None = None
    n_neighbors: int = 5


def slabs(table: Table, multiple: int) -> Iterator[tuple[int, Table]]:
    """Parts of the table that are cheap to slice, and the first row of each."""
    size = -(-slab_rows(table) // multiple) * multiple
    if not size:
        return iter([(0, table)])
    return ((first, table[first : first + size]) for first in range(0, table.shape[0], size))


class Builder:
    def __init__(self, metric: Metric, threads: int = 1, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.metric = metric
        self.threads = threads
        self.cancellation = Cancellation()

    def run[Task, Result](self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return run(work, tasks, self.threads, self.cancellation.request)

    def row_spans(self, table: Table, multiple: int = 1) -> list[slice]:
        """Pieces of work, each starting at a multiple of `multiple` rows."""
        n_rows, width = table.shape
        if 0 < n_rows * width <= FEWEST_SHARED_VALUES:
            return [slice(0, n_rows)]
        size = min(n_rows * width // self.threads + multiple * width, VALUES_PER_TASK)
        groups = spans(-(-n_rows // multiple), size // (multiple * width))
        return [slice(span.start * multiple, min(span.stop * multiple, n_rows)) for span in groups]

    def lossless_types(self, sample: np.ndarray, narrowest: type[np.generic]) -> list[np.dtype]:
        """The types that could hold the table, going by a sample of it, narrowest first."""
        if self.metric.has_callback and not self.metric.monotone:
            # Users' functions read float64, and twice the width of float32 is within the memory limit.
            return [FLOAT64]
        types = [FLOAT32]
        if narrowest is np.uint8:
            types = [UINT8, sample.dtype if sample.dtype == np.float16 else FLOAT32]
        types = [
            kind for kind in types if kind is sample.dtype or self.copy(sample, np.empty(sample.shape, kind))
        ]
        if FLOAT32 in types and sample.itemsize > 4 and not 1e-9 < np.fmax.reduce(np.abs(sample), None) < 1e9:
            # The filters would square such values out of float32's range.
            types.pop()
        return [*types, FLOAT64]

    def copy(self, block: np.ndarray, target: np.ndarray) -> bool:
        if block.itemsize > 8:
            with np.errstate(over="ignore"):  # Long doubles become infinite, and are then refused by name.
                block = block.astype(np.float64)
        return copy_rows(self.metric, block, target)

    def store_rows(
        self, table: Table, sample: np.ndarray, then: Callable | None = None, multiple: int = 1
    ) -> np.ndarray:
        """A scan's copy: row by row, in the narrowest type that loses nothing."""
        types = self.lossless_types(sample, np.uint8)
        return self.store(table, types, partial(aligned, table.shape), then, multiple)

    def checked_copy(self, table: Table, name: str = "X") -> np.ndarray:
        return self.store(table, [FLOAT64], lambda _: np.empty(table.shape), name=name)

    def store(
        self,
        table: Table,
        types: Sequence[np.dtype],
        allocate: Callable[[np.dtype], np.ndarray],
        then: Callable[[np.ndarray, slice], object] | None = None,
        multiple: int = 1,
        name: str = "X",
    ) -> np.ndarray:
        """Copy a table into the first of `types` that loses nothing. `then` sees each piece while cached."""
        failures: list[slice] = []

        def fill(source: Table, first: int, span: slice) -> None:
            place = slice(first + span.start, first + span.stop)
            if failures or not self.copy(source[span], stored[place]):
                failures.append(place)
            elif then is not None:
                then(stored[place], place)

        for dtype in types:
            stored = allocate(dtype)
            for first, source in slabs(table, multiple):
                self.run(partial(fill, source, first), self.row_spans(source, multiple))
                if failures:
                    break
            if not failures:
                return stored
            failures.clear()
        refuse_values(table, 0, self.metric, name)
