"""A sparse segment's columns in a saved file, and the checks of all that a search follows in them."""

from typing import Any

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric
from cknn._search.sparse_scan.build import ByColumn, stride_for
from cknn._search.sparse_scan.segment import SparseSegment
from cknn._search.storage.saved_arrays import SavedArrays, are_between, are_finite, ascend, require

# Raise it whenever layout.pxd changes, or the meaning of what it describes.
LAYOUT = 1
# Points are scaled to sizes of about 1. Within this, no sum of them overflows a float.
_LARGEST = 1e12


def arrays(segment: SparseSegment) -> dict[str, Any]:
    return {"by_column": segment.by_column and segment.by_column._asdict()}


def from_arrays(metric: Metric, rows: SparseRows, order: Any, saved: SavedArrays) -> SparseSegment | None:
    require(order is None and isinstance(rows, SparseRows), "rows")
    segment = SparseSegment(metric, rows)
    if not saved.has("by_column"):
        return segment
    require(
        metric.norm in ("squares", "absolutes", "largest", "powers")
        or metric.counts_bits
        or metric.negates_product,
        "kind",
    )
    saved, (n_rows, width) = saved.part("by_column"), rows.shape
    columns, common_columns = (saved.array(name, np.int32, None) for name in ("columns", "common_columns"))
    require(
        all(ascend(each) and are_between(each, 0, width - 1) for each in (columns, common_columns)), "columns"
    )
    stride = stride_for(n_rows)
    by_column = ByColumn(
        unit=saved.number("unit", 1e-200, 1e200),
        norms=saved.array("norms", np.float32, stride),
        common_lengths=saved.array("common_lengths", np.float32, stride),
        columns=columns,
        starts=saved.array("starts", np.int32, len(columns) + 1),
        postings=saved.array("postings", np.int32, None, 2),
        common_columns=common_columns,
        centres=saved.finite("centres", float, len(common_columns)),
        common=saved.array("common", np.float32, len(common_columns), stride),
    )
    starts, (posted, values) = by_column.starts, by_column.postings.T
    require(starts[0] == 0 and ascend(starts) and starts[-1] == len(posted), "postings")
    # A tile of rows takes a column's postings up to the first that lies beyond it.
    falls = np.flatnonzero(posted[1:] <= posted[:-1]) + 1
    require(are_between(posted, 0, n_rows - 1) and np.isin(falls, starts).all(), "postings")
    # Only their infinite norms keep a search from the vacant places.
    require((by_column.norms[n_rows:] == np.inf).all() and are_finite(by_column.norms[:n_rows]), "norms")
    sizes = (values.view(np.float32), by_column.common, by_column.common_lengths)
    require(all(are_between(each, -_LARGEST, _LARGEST) for each in sizes), "values")
    segment.use_columns(by_column)
    return segment
