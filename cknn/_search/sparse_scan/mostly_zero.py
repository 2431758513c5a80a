"""Dense tables that are nearly all zeros, such as one-hot columns and word counts, for the sparse scan."""

from functools import partial

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.distance.metric import Metric
from cknn._search.sparse_scan import build
from cknn._search.storage.store import Builder, slabs
from cknn._search.storage.table import Table
from cknn._search.structure import Cost, Survey

# The dense scans are about as quick on narrower or fuller rows, and answer one query to a small table sooner.
NARROWEST = 128
FEWEST_VALUES = 1 << 21
GREATEST_DENSITY = 0.06
NORMS = ("squares", "absolutes")  # Under the largest gap, sparse rows tie too often.
# Past this, as rows are appended, sparse ones would soon take more memory than a dense model may.
DENSITY_OF_DENSE_ROWS = 0.35
NANOSECONDS_PER_VALUE, NANOSECONDS_PER_ENTRY = 0.5, 30


def may_suit(metric: Metric, table: Table) -> bool:
    """Going by the first rows, as a proper sample of a frame is slow to take."""
    n_rows, width = table.shape
    is_large = width >= NARROWEST and n_rows * width >= FEWEST_VALUES
    if not (is_large and metric.takes_sparse and not metric.calibrate and metric.norm in NORMS):
        return False
    first = table[:16]
    return bool(np.count_nonzero(first) <= 3 * GREATEST_DENSITY * first.size)


def suits(survey: Survey) -> bool:
    return bool(np.count_nonzero(survey.sample) <= GREATEST_DENSITY * survey.sample.size)


def cost(survey: Survey) -> Cost:
    n_rows = survey.n_rows
    totals = np.count_nonzero(survey.sample, axis=0) * (n_rows / len(survey.sample))
    is_common = totals > build.COMMON_SHARE * n_rows
    query = build.query_nanoseconds(n_rows, totals[is_common].sum(), totals[~is_common])
    if survey.trial:  # Copies of a neighbour tie with it, and are all measured.
        query += survey.trial.n_copies * build.NANOSECONDS_PER_MEASURED_ENTRY * totals.sum() / n_rows
    return Cost(NANOSECONDS_PER_VALUE * n_rows * survey.width + NANOSECONDS_PER_ENTRY * totals.sum(), query)


def sparse_copy(builder: Builder, table: Table) -> SparseRows:
    pieces = []
    for _, slab in slabs(table, 1):
        pieces += builder.run(partial(_sparse_piece, slab), builder.row_spans(slab))
    rows = SparseRows.stacked(pieces)
    rows.is_own = True
    return rows


def _sparse_piece(table: Table, span: slice) -> SparseRows:
    return SparseRows.from_dense(table[span])


def fills_up(values_per_row: float, n_rows: int, batch: SparseRows) -> bool:
    """Whether this batch is the one after which the rows are better held dense."""
    most = DENSITY_OF_DENSE_ROWS * batch.shape[1]
    return values_per_row <= most < (values_per_row * n_rows + len(batch.data)) / (n_rows + len(batch))
