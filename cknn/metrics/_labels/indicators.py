"""Multi-label targets: tables of 0 and 1 with a column for each label, dense or sparse.

They fill the same `ClassCounts` as single labels do, a batch of rows at a time.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cknn._inputs.labels import listed, plain_array, quoted
from cknn._inputs.options import check_option
from cknn._inputs.vectors import as_reals, as_weights
from cknn._machine import usable_cores
from cknn._threads import run, spans
from cknn.metrics._checks import (
    check_total_weight,
    column_names,
    locate_labels,
    matched_by_name,
    refuse_empty,
    refuse_lengths,
)
from cknn.metrics._labels.class_counts import AVERAGES, ClassCounts, warn_if_ignored
from cknn.metrics._labels.counting import NAMES, count_classes
from cknn.metrics._labels.indicator_counts import count_hits, count_labels, entries_of, pool_rows
from cknn.metrics._labels.pair_counts import as_zero_one

_BATCH_CELLS = 2**18  # stored cells and rows; a batch's arrays then stay in the cache
_MOST_LABELS = 2**28


def compare(y_true: Any, y_pred: Any, sample_weight: Any) -> ClassCounts | Indicators:
    """Single labels counted, or multi-label targets ready to count. Both answer the same questions."""
    is_vector = type(y_true) is np.ndarray and y_true.ndim == 1
    if is_vector or not is_multilabel(y_true := plain_array(y_true)):
        return count_classes(y_true, y_pred, sample_weight)
    return Indicators(y_true, y_pred, sample_weight)


def is_multilabel(y: Any) -> bool:
    """Whether `y` is a table of two or more columns."""
    if type(y) is np.ndarray:
        return y.ndim == 2 and y.shape[1] > 1
    if isinstance(y, (list, tuple)):
        row = y[0] if y else 0
        return len(row) > 1 if isinstance(row, (list, tuple)) else math.prod(getattr(row, "shape", ())) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


class Indicators:
    """True and predicted multi-label targets."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        if not is_multilabel(y_pred):
            raise ValueError(
                "Classification metrics can't handle a mix of multilabel-indicator and single-label targets: "
                "y_true is a table and y_pred is not. For one-hot rows, take y_true.argmax(axis=1)."
            )
        y_pred = matched_by_name(y_pred, column_names(y_true))
        self._tables = [_as_table(y_true, "y_true"), _as_table(y_pred, "y_pred")]
        (self._n_rows, self.n_labels), (n_rows, n_labels) = (table.shape for table in self._tables)
        if n_rows != self._n_rows:
            refuse_lengths(NAMES, self._n_rows, n_rows)
        if n_labels != self.n_labels:
            raise ValueError(f"y_true has {self.n_labels} label columns, but y_pred has {n_labels}.")
        if not n_rows:
            refuse_empty(NAMES)
        if n_labels > _MOST_LABELS:
            raise ValueError(f"Multi-label targets take at most {_MOST_LABELS:,} labels, not {n_labels:,}.")
        self._weights = as_weights(sample_weight, n_rows)
        self._size = float(n_rows if self._weights is None else self._weights.sum())
        check_total_weight(self._size)

    def size(self) -> float:
        return self._size

    def matches(self) -> tuple[float, float]:
        """The weight of the rows whose labels are all right, and that of all rows."""
        rows = self.for_average("samples", None, None)
        assert rows.weights is not None
        is_right = (rows.tp == rows.support) & (rows.tp == rows.predicted)
        return float(rows.weights[is_right].sum()), float(rows.weights.sum())

    def error_rate(self) -> float:
        """The share of wrong cells."""
        counts = self.select(None)
        wrong = (counts.support - counts.tp) + (counts.predicted - counts.tp)
        return float((wrong / self._size).mean())

    def select(self, labels: Any) -> ClassCounts:
        """The counts of these columns, or of all."""
        margins = sum(self._by_batch(self._tables, count_labels), np.zeros((self.n_labels, 3))).T.copy()
        margins[2] += margins[0]
        if labels is None:
            return ClassCounts(np.arange(self.n_labels), margins)
        columns = self._columns(labels)
        return ClassCounts(columns, margins.take(columns, 1))

    def for_average(self, average: str | None, labels: Any, pos_label: Any) -> ClassCounts:
        """The counts that an `average` is taken over."""
        check_option("average", average, AVERAGES)
        if average == "binary":
            raise ValueError(
                "Target is multilabel-indicator but average='binary'. Please choose another average setting, "
                "one of [None, 'micro', 'macro', 'weighted', 'samples']. For one-hot rows, take the argmax."
            )
        warn_if_ignored(pos_label, average)
        if average == "samples":
            pooled = np.hstack(self._by_batch(self._chosen(labels), _pooled_rows))
            return ClassCounts(np.empty(0), pooled[:3], pooled[3])
        return self.select(labels).pooled() if average == "micro" else self.select(labels)

    def by_row(self, labels: Any) -> tuple[ClassCounts, Any]:
        """The weighted counts of each row, and the weight of its cells."""
        tables = self._chosen(labels)
        margins = np.hstack(self._by_batch(tables, _each_row))
        weights = 1 if self._weights is None else self._weights
        return ClassCounts(np.empty(0), margins * weights), tables[0].shape[1] * weights

    def _columns(self, labels: Any) -> np.ndarray:
        labels, columns = locate_labels(labels, np.arange(self.n_labels))
        if columns.min() < 0:
            raise ValueError(
                f"All labels must be in [0, n labels) for multilabel targets, which have {self.n_labels} "
                f"columns. Got {listed(labels[columns < 0])}."
            )
        return columns

    def _chosen(self, labels: Any) -> list:
        return self._tables if labels is None else [table[:, self._columns(labels)] for table in self._tables]

    def _by_batch(self, tables: list, count: Callable) -> list[np.ndarray]:
        """`count(true entries, predicted entries, n_labels, weights)`, or None if one is repeated."""
        n_labels = tables[0].shape[1]

        def count_batch(rows: slice, may_repeat: bool = False) -> np.ndarray:
            truth, prediction = (_entries(tables[side], rows, NAMES[side], may_repeat) for side in (0, 1))
            counted = count(
                truth, prediction, n_labels, None if self._weights is None else self._weights[rows]
            )
            return count_batch(rows, True) if counted is None else counted

        # Batches depend on the input alone, so sums round alike on any machine. Each outweighs its counts.
        n_cells = self._n_rows + max(table.size for table in tables)
        n_batches = n_cells // max(_BATCH_CELLS, 4 * n_labels) + 1
        return run(count_batch, spans(self._n_rows, self._n_rows // n_batches + 1), usable_cores())


def _pooled_rows(truth: Any, prediction: Any, n_labels: int, weights: Any) -> np.ndarray | None:
    hits = count_hits(truth, prediction, n_labels)
    return None if hits is None else pool_rows(hits, truth[0], prediction[0], weights)


def _each_row(truth: Any, prediction: Any, n_labels: int, _: Any) -> np.ndarray | None:
    hits = count_hits(truth, prediction, n_labels)
    return None if hits is None else np.array([hits, np.diff(truth[0]), np.diff(prediction[0])], np.float64)


def as_booleans(y: Any, name: str) -> np.ndarray:
    """Multi-label targets as a dense table, for scores that come as one."""
    table = _as_table(y, name)
    return _dense_rows(table if isinstance(table, np.ndarray) else table.toarray(), 0, name)


def _as_table(y: Any, name: str) -> Any:
    """An array of numbers, or a CSR matrix."""
    if hasattr(y, "iloc") and hasattr(y, "sparse") and not any(dtype.fill_value for dtype in y.dtypes):
        y = y.sparse.to_coo()
    if hasattr(y, "tocsr"):
        return y.tocsr()
    try:
        table = as_reals(y, name)
    except ValueError as error:
        raise ValueError(f"Multi-label targets are a table of 0 and 1, a column a label. {error}") from None
    if table.ndim != 2:
        raise ValueError(f"{name} must have one or two dimensions, but has shape {table.shape}.")
    return table


def _dense_rows(cells: np.ndarray, first_row: int, name: str) -> np.ndarray:
    is_one = as_zero_one(cells.ravel())
    if is_one is not None:
        return is_one.reshape(cells.shape)
    for row, column in np.argwhere((cells != 0) & (cells != 1))[:1]:
        _refuse_cell(cells[row, column], first_row + row, column, name)
    return cells != 0


def _entries(table: Any, rows: slice, name: str, may_repeat: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where some rows hold a 1, as `indicator_counts` reads it."""
    if isinstance(table, np.ndarray):
        return entries_of(_dense_rows(table[rows], rows.start, name).ravel(), table.shape[1])
    starts = table.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    columns = table.indices[stored]
    if may_repeat or not (table.data[stored] == 1).all():
        part = table[rows].copy()
        part.sum_duplicates()
        part.eliminate_zeros()
        for entry in np.flatnonzero(part.data != 1)[:1]:
            row = rows.start + part.indptr.searchsorted(entry, "right") - 1
            _refuse_cell(part.data[entry], row, part.indices[entry], name)
        starts, columns = part.indptr, part.indices
    return (starts - starts[0]).astype(np.int32, copy=False), np.ascontiguousarray(columns, np.int32)


def _refuse_cell(value: Any, row: int, column: int, name: str) -> NoReturn:
    raise ValueError(
        f"Multi-label targets hold only 0 and 1, but {name} has {quoted(value)} at row {row}, "
        f"column {column}. For probabilities, compare with a threshold or take the argmax(axis=1). "
        "For several outputs, score each column."
    )
