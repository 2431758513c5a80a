"""The full matrix of distances, which needs no index."""

from typing import Any

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._machine import check_memory
from cknn._search.distance.metric import Metric
from cknn._search.plain_scan.segment import PlainScanSegment
from cknn._search.query.searcher import Searcher
from cknn._search.segment import Segment
from cknn._search.sparse_scan.segment import SparseSegment
from cknn._search.storage.sparse_tables import as_sparse_rows, check_takes_sparse, checked_values, narrowest
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table
from cknn._threads import spans

VALUES_PER_TASK = 1 << 21


def pairwise(queries: Table, table: Table, metric: Metric, threads: int = 1) -> np.ndarray:
    """The distance of record from each query to each row of the table."""
    check_memory(8 * queries.shape[0] * table.shape[0], "The distances", "Pass X in batches.")
    builder = Builder(metric, threads if metric.block is None else 1)
    left: Any
    segment: Segment
    if isinstance(queries, SparseRows) or isinstance(table, SparseRows):
        check_takes_sparse(metric)
        left, right = as_sparse_rows(queries, metric), as_sparse_rows(table, metric)
        checked_values(left, metric)
        checked_values(right, metric, name="Y")
        segment, n_values = SparseSegment(metric, right.with_data(narrowest(right.data))), right.nbytes
    else:
        left, rows = builder.checked_copy(queries, "X"), builder.checked_copy(table, "Y")
        segment, n_values = PlainScanSegment(metric, rows), rows.size
    if metric.inspect:
        metric.inspect(queries)
        metric.inspect(table)
    searcher = Searcher((segment,))
    out = np.empty((len(left), len(segment)))
    builder.run(
        lambda span: searcher.measure_all(left[span], span.start, out[span], builder.cancellation),
        spans(len(left), max(VALUES_PER_TASK // n_values, 64)),
    )
    return out
