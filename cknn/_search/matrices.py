"""The two operations that need no index: merging nearest-k lists, and the full matrix of distances."""

import numpy as np

from cknn._search.building import Builder
from cknn._search.levels import current_level
from cknn._search.metric import Metric
from cknn._search.scan import plain_scan
from cknn._search.searcher import Searcher, keep_nearest
from cknn._search.tables import Table
from cknn._threads import spans

VALUES_PER_TASK = 1 << 21


def merge_nearest(
    distances: np.ndarray, rows: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The k least candidates of each line by (distance, row), and the column that each came from.

    Candidates whose row is -1 are passed over, and short lines are padded with (inf, -1, -1).
    """
    # Ranks order as the rows do, and lead back to the columns.
    by_row = np.argsort(rows, axis=1)
    sorted_rows = np.take_along_axis(rows, by_row, axis=1)
    ranks = np.where(sorted_rows < 0, -1, np.arange(rows.shape[1]))
    sorted_distances = np.ascontiguousarray(np.take_along_axis(distances, by_row, axis=1), np.float64)
    kept, kept_ranks = keep_nearest(
        current_level(), Metric("minkowski", 1), sorted_distances, np.ascontiguousarray(ranks), k
    )
    kept_rows, columns = (
        np.where(kept_ranks < 0, -1, np.take_along_axis(values, kept_ranks, axis=1))
        for values in (sorted_rows, by_row)
    )
    return kept, kept_rows, columns


def pairwise(queries: Table, table: Table, metric: Metric, threads: int = 1) -> np.ndarray:
    """The distance of record from each query to each row of the table."""
    builder = Builder(current_level(), metric, 1 if metric.kind == "block" else threads)
    left, right = builder.checked_copy(queries, "X"), builder.checked_copy(table, "Y")
    searcher = Searcher((plain_scan(builder, right),))
    out = np.empty((len(left), len(right)))
    builder.run(
        lambda span: searcher.measure_all(left[span], span.start, out[span], builder.cancellation),
        spans(len(left), max(VALUES_PER_TASK // right.size, 64)),
    )
    return out
