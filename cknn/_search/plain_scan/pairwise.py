"""The full matrix of distances, which needs no index."""

import numpy as np

from cknn._machine import check_memory
from cknn._search.distance.metric import Metric
from cknn._search.plain_scan.segment import PlainScanSegment
from cknn._search.query.searcher import Searcher
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table
from cknn._threads import spans

VALUES_PER_TASK = 1 << 21


def pairwise(queries: Table, table: Table, metric: Metric, threads: int = 1) -> np.ndarray:
    """The distance of record from each query to each row of the table."""
    check_memory(8 * queries.shape[0] * table.shape[0], "The distances", "Pass X in batches.")
    builder = Builder(metric, threads if metric.block is None else 1)
    left, right = builder.checked_copy(queries, "X"), builder.checked_copy(table, "Y")
    if metric.inspect:
        metric.inspect(left)
        metric.inspect(right)
    searcher = Searcher((PlainScanSegment(metric, right),))
    out = np.empty((len(left), len(right)))
    builder.run(
        lambda span: searcher.measure_all(left[span], span.start, out[span], builder.cancellation),
        spans(len(left), max(VALUES_PER_TASK // right.size, 64)),
    )
    return out
