"""Sparse rows beside dense ones: which of the two an index keeps, and giving it queries of its own kind."""

from typing import Any

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric
from cknn._search.query.request import Request
from cknn._search.storage.bad_values import refuse_values
from cknn._search.storage.budget import SPARSE_FACTOR, sparse_bytes
from cknn._search.storage.table import Table
from cknn._threads import spans

_PROBED_VALUES = 256
_DENSE_BYTES_PER_ROW = 24  # a scan's numbers for each row, and its padding


class Sparsified:
    """A dense table whose slices are sparse."""

    def __init__(self, table: Table, metric: Metric) -> None:
        self.table, self.shape, self.dtype = table, table.shape, table.dtype
        self.keeps_zeros = metric.reads_row_numbers  # In a graph, an absent entry is no neighbour.

    def __getitem__(self, rows: slice) -> Any:
        start, stop, _ = rows.indices(self.shape[0])
        blocks = (
            self.table[start + span.start : start + span.stop]
            for span in spans(stop - start, (1 << 20) // self.shape[1])
        )
        return SparseRows.stacked([SparseRows.from_dense(block, self.keeps_zeros) for block in blocks])


def as_sparse_rows(table: Table, metric: Metric) -> SparseRows:
    return table if isinstance(table, SparseRows) else Sparsified(table, metric)[:]


def check_takes_sparse(metric: Metric) -> None:
    if not metric.takes_sparse:
        raise ValueError(
            f"Metric {metric.name!r} is not valid for sparse input. Use a distance that is, such as "
            "'euclidean', 'manhattan' or 'cosine', or make X dense with X.toarray()."
        )


@np.errstate(all="ignore")
def narrowest(values: np.ndarray) -> np.ndarray:
    """In the narrowest type that loses nothing of them as float64."""
    for dtype in (np.uint8, np.float32):
        first = values[:_PROBED_VALUES]
        if (first.astype(dtype) == first).all() and (
            (narrow := values.astype(dtype, copy=False)) == values
        ).all():
            return narrow
    return values.astype(np.float64, copy=False)


@np.errstate(over="ignore")
def checked_values(table: SparseRows, metric: Metric, first_number: int = 0, name: str = "X") -> float:
    """The largest size of a value, if all are allowed."""
    lowest, highest = (float(extreme(table.data, initial=0)) for extreme in (np.min, np.max))
    if not (lowest >= metric.lowest_value and highest < np.inf):
        refuse_values(table, first_number, metric, name)
    return max(-lowest, highest)


def densified(table: SparseRows, metric: Metric) -> tuple[np.ndarray, bool] | None:
    """The table as an array, if a dense scan fits in a sparse model's memory; and whether a tree would."""
    n_rows, width = table.shape
    room = (SPARSE_FACTOR * sparse_bytes(table) / n_rows - _DENSE_BYTES_PER_ROW) / width
    if metric.reads_row_numbers or room < 2:
        return None
    values = narrowest(table.data)
    if room < values.itemsize + 1:
        return None
    return table.with_data(values).toarray(), room >= 2 * max(values.itemsize, 4)


def check_graph(graph: SparseRows, request: Request, states: np.ndarray | None) -> None:
    """Each query of a sparse precomputed graph must store the k neighbours that are asked for."""
    is_neighbour = np.ones(len(graph.indices), bool) if states is None else states[graph.indices] == 0
    if request.skips_self or request.skip is not None:
        lines = graph.row_of_each_entry()
        is_neighbour &= graph.indices != (lines if request.skip is None else request.skip[lines])
    counts = np.diff(np.concatenate(([0], is_neighbour.cumsum()))[graph.indptr])
    if counts.min() < (k := request.k - request.wants_ties):
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {counts.min()}, first at "
            f"row {counts.argmin()} of the sparse graph. Lower n_neighbors, or make the graph with more."
        )
