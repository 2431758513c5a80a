"""Build a segment of sparse rows: a copy of them, and their points by column."""

from typing import NamedTuple

import numpy as np

from cknn._inputs.sparse import SparseRows
from cknn._search.bit_scan.build import are_bits
from cknn._search.sparse_scan.segment import ROW_GROUP, SparseSegment, count_columns
from cknn._search.storage.aligned import aligned
from cknn._search.storage.budget import SPARSE_FACTOR, sparse_bytes
from cknn._search.storage.sparse_tables import checked_values, narrowest
from cknn._search.storage.store import Builder
from cknn._threads import spans

# From this share of the rows, reading a value for every row is quicker than following postings.
COMMON_SHARE = 0.12
MOST_COUNTED_ONES = 1 << 22  # in a row, so that floats count them exactly
ENTRIES_PER_TASK = 1 << 17
NANOSECONDS_PER_QUERY = 4000
NANOSECONDS_PER_BOUND = 0.1
NANOSECONDS_PER_POSTING = 1
NANOSECONDS_PER_MEASURED_ENTRY = 15


class ByColumn(NamedTuple):
    """The arrays of layout.pxd's `Columns`."""

    unit: float
    norms: np.ndarray
    common_lengths: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    postings: np.ndarray
    common_columns: np.ndarray
    centres: np.ndarray
    common: np.ndarray


def build_sparse_segment(builder: Builder, table: SparseRows) -> SparseSegment:
    metric = builder.metric
    largest = checked_values(table, metric)
    if metric.inspect:
        metric.inspect(table)
    if metric.counts_bits and metric.norm is None:
        table, largest = table.with_data(table.data != 0), 1
    arrays = [narrowest(table.data), table.indices]
    if not table.is_own:
        arrays = builder.run(np.copy, arrays) if arrays[0] is table.data else [arrays[0], arrays[1].copy()]
    data, indices = arrays
    segment = SparseSegment(metric, SparseRows(data, indices, table.indptr.copy(), table.shape[1]))
    segment.nanoseconds_per_query = NANOSECONDS_PER_MEASURED_ENTRY * (len(data) + len(table))
    largest = (
        1
        if metric.is_mapped
        else (largest or 1) * (1 if metric.scales is None else float(metric.scales.max()))
    )
    if metric.norm in ("squares", "absolutes", "largest", "powers") and 1e-150 < largest < 1e150:
        _add_columns(
            builder, segment, 2.0 ** -int(np.frexp(largest)[1] * (not metric.is_mapped)), sparse_bytes(table)
        )
    elif metric.counts_bits and are_bits(data) and np.diff(table.indptr).max() < MOST_COUNTED_ONES:
        _add_columns(builder, segment, 1.0, sparse_bytes(table))
    elif metric.negates_product and _suits_products(data, largest):
        _add_columns(builder, segment, 2.0 ** -int(np.frexp(largest)[1]), sparse_bytes(table))
    return segment


def _suits_products(data: np.ndarray, largest: float) -> bool:
    sizes = np.abs(data)
    return 1e-100 < largest < 1e100 and np.count_nonzero(
        sizes > np.float64(1e-15 * largest)
    ) == np.count_nonzero(sizes)


def stride_for(n_rows: int) -> int:
    """An odd number of cache lines keeps the common columns from competing for the same cache sets."""
    return -(-n_rows // ROW_GROUP) * ROW_GROUP + 16


def _add_columns(builder: Builder, segment: SparseSegment, unit: float, given_bytes: int) -> None:
    table, metric = segment.table, segment.metric
    n_rows, n_entries = len(table), len(table.data)
    # Each entry's column gets an id that is small enough to index an array by.
    if table.shape[1] <= 4 * n_entries:
        column_of_id, ids = np.arange(table.shape[1], dtype=np.int32), table.indices
    else:
        column_of_id, ids = (each.astype(np.int32) for each in np.unique(table.indices, return_inverse=True))
    n_tasks = max(min(builder.threads, n_entries // max(len(column_of_id), ENTRIES_PER_TASK)), 1)
    tasks = spans(n_rows, -(-n_rows // n_tasks))
    counts = np.array(
        builder.run(
            lambda span: count_columns(
                ids[table.indptr[span.start] : table.indptr[span.stop]], len(column_of_id)
            ),
            tasks,
        )
    )
    totals = counts.sum(axis=0)
    stride = stride_for(n_rows)
    spare_bytes = (
        SPARSE_FACTOR * given_bytes
        - table.nbytes
        - 8 * (n_entries + int(np.count_nonzero(totals)) + 2 * n_rows)
    )
    common = _common_ids(totals, n_rows, spare_bytes) if metric.norm not in ("largest", "powers") else ids[:0]
    is_centred = metric.norm in ("squares", "absolutes") and not metric.is_mapped
    centres = _centres(table, column_of_id[common]) if is_centred else np.zeros(len(common))
    counts[:, common] = totals[common] = 0
    starts = np.concatenate(([0], totals.cumsum())).astype(np.int32)
    slots = (starts[:-1] + counts.cumsum(axis=0) - counts).astype(np.int32)
    slots[:, common] = ~np.arange(len(common))
    used = np.flatnonzero(totals)
    by_column = ByColumn(
        unit,
        aligned((stride,), np.float32),
        aligned((stride,), np.float32),
        column_of_id[used],
        np.append(starts[used], starts[-1]),
        np.empty((starts[-1], 2), np.int32),
        column_of_id[common],
        centres,
        aligned((len(common), stride), np.float32),
    )
    scales = 1 if metric.scales is None else metric.scales[by_column.common_columns]
    absent = (-centres * scales * unit).astype(np.float32)[:, np.newaxis]
    segment.use_columns(by_column)

    def write(task: int) -> None:
        by_column.common[:, tasks[task]] = absent
        segment.write_columns(ids, slots[task], tasks[task].start, tasks[task].stop, builder.cancellation)

    builder.run(write, range(len(tasks)))
    by_column.common[:, n_rows:] = by_column.common_lengths[n_rows:] = 0
    by_column.norms[n_rows:] = np.inf
    segment.nanoseconds_per_query = query_nanoseconds(n_rows, n_entries - int(starts[-1]), totals)


def query_nanoseconds(n_rows: int, n_common_entries: float, postings_per_column: np.ndarray) -> float:
    return (
        NANOSECONDS_PER_QUERY
        + NANOSECONDS_PER_BOUND * (n_rows + n_common_entries)
        + NANOSECONDS_PER_POSTING * np.square(postings_per_column, dtype=float).sum() / n_rows
    )


def _common_ids(totals: np.ndarray, n_rows: int, spare_bytes: float) -> np.ndarray:
    """The commonest, as far as memory allows."""
    ids = np.flatnonzero(totals > max(COMMON_SHARE * n_rows, ROW_GROUP))
    ids = ids[np.argsort(-totals[ids])]
    return np.sort(ids[np.cumsum(4 * (n_rows + ROW_GROUP) - 8 * totals[ids]) <= spare_bytes])


def _centres(table: SparseRows, columns: np.ndarray) -> np.ndarray:
    """Medians. Without them a column of years would swamp the floats' precision in every other column."""
    sample = table[np.arange(0, len(table), len(table) // 64 + 1)]
    values = np.zeros((len(sample), len(columns)))
    is_wanted = np.isin(sample.indices, columns)
    places = columns.searchsorted(sample.indices[is_wanted])
    values[sample.row_of_each_entry()[is_wanted], places] = sample.data[is_wanted]
    # A centred column costs every query a pass, so those that are often 0 are left alone.
    return np.median(values, axis=0) * (values != 0).all(axis=0)
