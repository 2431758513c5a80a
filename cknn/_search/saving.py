"""An index as the fields of a saved file, and back. See docs/file-format.md.

A segment's rows are the lasting format. Its other arrays are a cache, stamped with their layout. A segment
whose structure offers none, or whose stamp is not today's, is built again from its rows.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cknn._inputs.sparse import SparseRows, read_compressed
from cknn._search.bit_scan import saved as saved_bits
from cknn._search.bit_scan.segment import BitScanSegment
from cknn._search.byte_scan import saved as saved_bytes
from cknn._search.byte_scan.segment import ByteScanSegment
from cknn._search.distance.metric import Metric
from cknn._search.float_scan.segment import FloatScanSegment
from cknn._search.held_rows import Numbers, simplest
from cknn._search.index import RESTING, SEARCHED, Index, resting_segments, searched_segments
from cknn._search.ledger import Ledger
from cknn._search.plain_scan.segment import PlainScanSegment
from cknn._search.segment import Segment
from cknn._search.sparse_scan import saved as saved_sparse
from cknn._search.sparse_scan.segment import SparseSegment
from cknn._search.storage.bad_values import refuse_values
from cknn._search.storage.saved_arrays import SavedArrays, are_stored_rows, checked_order, require
from cknn._search.storage.sparse_tables import check_takes_sparse, checked_values
from cknn._search.storage.store import Builder
from cknn._search.structure import Cost
from cknn._search.tree import saved as saved_tree
from cknn._search.tree.segment import TreeSegment


class Format(NamedTuple):
    """`from_arrays` takes the metric, the rows, their order and the arrays. None from it means rebuild."""

    name: str
    kind: type
    layout: Any
    arrays: Callable[[Any], dict[str, Any]]
    from_arrays: Callable[..., Segment | None]
    depends_on_level: bool = False

    def stamp(self, metric: Metric) -> str:
        machine = f"{sys.byteorder}-endian {8 * np.dtype(np.intp).itemsize}-bit"
        return f"{self.name}, layout {self.layout}, {machine}" + f", {metric.level}" * self.depends_on_level


def _float_scan(metric: Metric, rows: np.ndarray, order: Any, _: SavedArrays) -> Segment:
    require(order is None and are_stored_rows(rows), "rows")
    require(metric.norm is not None or metric.has_panel_formula, "kind")
    return FloatScanSegment(metric, rows)


def _plain_scan(metric: Metric, rows: np.ndarray, order: Any, _: SavedArrays) -> Segment:
    require(order is None and are_stored_rows(rows), "rows")
    return PlainScanSegment(metric, rows)


# A segment has the format of the first kind that it is an instance of.
FORMATS = (
    Format("tree", TreeSegment, saved_tree.LAYOUT, saved_tree.arrays, saved_tree.from_arrays),
    Format(
        "byte scan", ByteScanSegment, saved_bytes.LAYOUT, saved_bytes.arrays, saved_bytes.from_arrays, True
    ),
    Format("sparse scan", SparseSegment, saved_sparse.LAYOUT, saved_sparse.arrays, saved_sparse.from_arrays),
    Format("bit scan", BitScanSegment, saved_bits.LAYOUT, saved_bits.arrays, saved_bits.from_arrays),
    Format("float scan", FloatScanSegment, 1, lambda _: {}, _float_scan),
    Format("plain scan", PlainScanSegment, 1, lambda _: {}, _plain_scan),
)


def index_fields(index: Index) -> dict[str, Any]:
    """For an index that holds no removed row."""
    searched = [each for each in index.segments if len(each.numbers)]
    return {
        "searched": [_rows_of(segment) | {"cache": _cache_of(segment)} for segment in searched],
        "resting": [_rows_of(segment) for segment in index.resting],
    }


def _rows_of(segment: Segment) -> dict[str, Any]:
    if isinstance(segment, SparseSegment):
        return {"rows": segment.table.state(), "order": None}
    if isinstance(segment, TreeSegment) and segment.rows is segment.columns:
        return {"rows": saved_tree.with_overrun(segment.columns), "order": segment.row_numbers}
    return {"rows": segment.rows, "order": None}


def _cache_of(segment: Segment) -> dict[str, Any] | None:
    for form in FORMATS:
        if isinstance(segment, form.kind):
            return {
                "stamp": form.stamp(segment.metric),
                "nanoseconds_per_query": segment.nanoseconds_per_query,
                "calibration": segment.metric.calibration,
                "costs": segment.ledger and np.array([segment.ledger.own, segment.ledger.rival], float),
                **form.arrays(segment),
            }
    return None


class SavedSegment:
    def __init__(self, fields: dict[str, Any]) -> None:
        rows, order = fields["rows"], fields["order"]
        self.rows: Any = read_compressed(**rows, name="rows") if isinstance(rows, dict) else rows
        self.cache: Any = fields.get("cache")
        is_dense = isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf"
        require((is_dense or (isinstance(rows, dict) and order is None)) and min(self.rows.shape) > 0, "rows")
        self.order = None if order is None else checked_order(order, len(order))
        self.n_rows = len(self.rows if order is None else order)
        require(0 < self.n_rows <= len(self.rows), "rows")

    def table(self) -> Any:
        if self.order is None:
            return self.rows
        table = np.empty((self.n_rows, self.rows.shape[1]), self.rows.dtype)
        table[self.order] = self.rows[: self.n_rows]
        return table

    def searched(self, builder: Builder, numbers: Numbers) -> tuple[Segment, ...]:
        metric, cache = builder.metric, self.cache
        forms = [form for form in FORMATS if cache is not None and cache["stamp"] == form.stamp(metric)]
        if forms and self._is_usable(builder):
            saved = SavedArrays(cache)
            segment = forms[0].from_arrays(self._calibrated(metric, saved), self.rows, self.order, saved)
            if segment is not None:
                segment.nanoseconds_per_query = saved.number("nanoseconds_per_query", 0.0, 1e15)
                # What a mapped segment rebuilt would be each process's own.
                if (
                    saved.has("costs")
                    and segment.can_measure_rows
                    and not isinstance(segment, SparseSegment)
                    and self.rows.flags.writeable
                ):
                    own, rival = saved.finite("costs", float, 2, len(Cost._fields)).tolist()
                    algorithm = "brute" if segment.algorithm == "kd_tree" else "kd_tree"
                    segment.ledger = Ledger(Cost(*own), Cost(*rival), algorithm)
                return (segment.numbered(numbers),)
        return searched_segments(builder, self.table(), numbers)

    def resting(self, builder: Builder, numbers: Numbers) -> tuple[Segment, ...]:
        if self.order is None and are_stored_rows(self.rows) and self._is_usable(builder):
            return (Segment(builder.metric, self.rows).numbered(numbers),)
        return resting_segments(builder, self.table(), numbers)

    def _is_usable(self, builder: Builder) -> bool:
        """Values are checked as a fit checks them, except in a mapped array, which is not even read."""
        rows = self.rows
        if isinstance(rows, SparseRows):
            checked_values(rows, builder.metric, name="rows")
            return rows.dtype in (np.uint8, np.float32, np.float64)
        if rows.dtype not in (np.uint8, np.float16, np.float32, np.float64):
            return False
        own = rows[: self.n_rows]
        # Copying them onto themselves is the check.
        if rows.flags.writeable and not all(
            builder.run(lambda s: builder.copy(own[s], own[s]), builder.row_spans(own))
        ):
            refuse_values(self.table(), 0, builder.metric, "rows")
        return True

    def _calibrated(self, metric: Metric, saved: SavedArrays) -> Metric:
        if not metric.calibrate or isinstance(self.rows, SparseRows):
            return metric
        length = len(metric.calibrate(np.zeros((1, metric.n_features))))
        return metric.calibrated(saved.array("calibration", float, length))


class SavedIndex:
    """The searched rows lie in the order of their numbers, segment after segment, and so do the resting."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._searched, self._resting = (
            list(map(SavedSegment, fields[name])) for name in ("searched", "resting")
        )
        every = self._searched + self._resting
        require(len({(type(each.rows), each.rows.shape[1]) for each in every}) == 1, "rows")
        self.first_rows = every[0].rows
        self.shape = sum(each.n_rows for each in every), self.first_rows.shape[1]

    def restored(self, builder: Builder, states: np.ndarray | None) -> Index:
        metric, n_rows = builder.metric, self.shape[0] if states is None else len(states)
        require(not metric.reads_row_numbers or n_rows == self.shape[1], "rows")
        if isinstance(self.first_rows, SparseRows):
            check_takes_sparse(metric)
        found: list[tuple[Segment, ...]] = []
        for state, saved, restore in (
            (SEARCHED, self._searched, SavedSegment.searched),
            (RESTING, self._resting, SavedSegment.resting),
        ):
            numbers: Numbers = (
                range(n_rows * (state == SEARCHED)) if states is None else np.flatnonzero(states == state)
            )
            require(sum(each.n_rows for each in saved) == len(numbers), "numbers of rows")
            found.append(())
            for each in saved:
                found[-1] += restore(each, builder, simplest(numbers[: each.n_rows]))
                numbers = numbers[each.n_rows :]
        searched = found[0] or searched_segments(builder, self.first_rows, range(0))
        return Index(searched, builder.settings, found[1], states)
