"""Give a wide byte scan a second set of panels, of its rows' projections on their leading principal axes.

A query meets a panel in full only if it may be near a row of the leading one. Projecting costs as much as
thousands of queries, so it waits until the queries that the segment has been asked would have paid for it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cknn._search.byte_scan.axes import Algebra
from cknn._search.byte_scan.segment import ByteScanSegment, LeadingPanels, Quantizer
from cknn._search.distance.metric import Metric
from cknn._search.query.request import Request
from cknn._search.query.searcher import Searcher
from cknn._search.storage.aligned import aligned
from cknn._search.storage.store import Builder
from cknn._search.storage.table import sample_rows

# Narrower rows gain too little. For wider ones, finding the axes would outgrow a query's memory.
WIDTHS = range(128, 1601)
FEWEST_ROWS_PER_COLUMN = 8
AXIS_STEP = 32
ITERATIONS = 2
# A float16 model stays within 1.7 times its input: 3.4 bytes a value, of which the rows and panels take 3.
FLOAT16_SPARE_BYTES = 0.4
BYTES_PER_ROW = 32  # both panels' headers, and the row's number
# Of squares. Limits are wide early in a scan, and the codes' errors widen them more.
LIMIT_MARGIN = 1.2
PROBES = 32
SAMPLED_ROWS_PER_AXIS = 12
FEWEST_SAMPLED_ROWS = 1024
MOST_SAMPLED_VALUES = 3 << 20
# Leading panels are kept if they should leave at most this share of the work.
LARGEST_SHARE = 0.85
NEGLIGIBLE_SHARE = 0.03
# A call reads the panels from memory, which takes about as long as this many queries that find them cached.
QUERIES_PER_CALL = 4
# The panels are packed in the course of this many times fewer queries than it took to pay for them.
PACE = 4
# Measured: the time to project one value on one axis, in the units of work that a search counts.
WORK_PER_PRODUCT = 0.17


class Prospect(NamedTuple):
    most_axes: float  # as a share of the columns
    saving: float  # the share of a query's work


# Measured on text embeddings and on images. With a panel tree, a few directions hold most of the variance.
WITHOUT_PANEL_TREE = Prospect(0.6, 0.22)
WITH_PANEL_TREE = Prospect(0.09, 0.55)


def may_lead(metric: Metric, n_rows: int) -> bool:
    width = metric.point_width
    return metric.norm == "squares" and width in WIDTHS and n_rows >= FEWEST_ROWS_PER_COLUMN * width


def leading_quantizer(whole: Quantizer, count: int, level: str) -> Quantizer:
    """The projections are of points that are already centred and scaled."""
    as_they_are = whole.calibration._replace(
        centre=np.zeros(count), scales=np.ones(count), unit=1.0, axes=None
    )
    return Quantizer(Metric("euclidean", count, norm="squares"), as_they_are, level)


class WideSegment(ByteScanSegment):
    _unfinished: LeadingPanels

    def __init__(self, *arrays: Any) -> None:
        super().__init__(*arrays)
        self._prospect = WITHOUT_PANEL_TREE if self.panel_tree is None else WITH_PANEL_TREE
        self._n_asked = 0
        self._unpacked: list[slice] = []
        # When to look again. `list.pop` is atomic, so one thread looks, and the others search on meanwhile.
        self._due = [float(self.metric.point_width) if self._most_axes() else math.inf]

    def anticipate(self, n_queries: int, threads: int) -> None:
        n_queries += QUERIES_PER_CALL
        self._n_asked += n_queries
        try:
            due = self._due.pop()
        except IndexError:
            return
        try:
            if self._n_asked >= due and not self._unpacked:
                due = self._queries_that_pay() if self.leading is None else math.inf
            if self._n_asked >= due and self.add_leading_panels(threads, PACE * n_queries / due):
                due = math.inf
        except MemoryError:  # The search can do without.
            due = math.inf
        finally:
            self._due.append(due)

    def _most_axes(self) -> int:
        width = self.metric.point_width
        n_steps = max(round(self._prospect.most_axes * width / AXIS_STEP), 2)
        if self.dtype == np.float16:
            n_steps = min(n_steps, max(int(FLOAT16_SPARE_BYTES * width - BYTES_PER_ROW), 0) // AXIS_STEP)
        return n_steps * AXIS_STEP

    def _n_sampled(self) -> int:
        wanted = max(SAMPLED_ROWS_PER_AXIS * self._most_axes(), FEWEST_SAMPLED_ROWS)
        return min(wanted, MOST_SAMPLED_VALUES // self.metric.point_width)

    def _queries_that_pay(self) -> float:
        width, probes = self.metric.point_width, sample_rows(self.rows, 8)
        work = Searcher((self,)).search_chunk(probes, Request(6), lambda _: None) / len(probes)
        products = width * (len(self) * self._most_axes() + 2 * self._n_sampled() * width)
        return WORK_PER_PRODUCT * products / (self._prospect.saving * work)

    def add_leading_panels(self, threads: int, share: float = 1) -> bool:
        """Pack a share of them, so that no short call stalls. Returns whether there is no more to do."""
        builder, algebra = Builder(self.metric, threads), Algebra(self.metric.level)
        panel_rows, packed = self.quantizer.panel_rows, self.rows[: self.boundaries[0]]
        if not self._unpacked:
            if (axes := self._leading_axes(Algebra(self.metric.level, threads))) is None:
                return True
            self._unfinished = self._empty_panels(axes)
            self._unpacked = builder.row_spans(packed, panel_rows)
        leading = self._unfinished

        def pack(span: slice) -> None:
            rows = packed[span] if self.row_numbers is None else self.rows[self.row_numbers[span]]
            projections = algebra.dots(self.quantizer.centred(rows), leading.axes)
            leading.quantizer.pack(projections, None, leading.panels[span.start // panel_rows :])

        # The first piece is the shortest, and the last to be packed.
        count = math.ceil(share * len(packed) / self._unpacked[0].stop)
        builder.run(pack, self._unpacked[-count:])
        del self._unpacked[-count:]
        if not self._unpacked:
            self.lead_with(leading)
        return not self._unpacked

    def _empty_panels(self, axes: np.ndarray) -> LeadingPanels:
        quantizer = leading_quantizer(self.quantizer, len(axes), self.metric.level)
        shape = -(-int(self.boundaries[0]) // quantizer.panel_rows), quantizer.panel_bytes
        return LeadingPanels(quantizer, axes, aligned(shape, np.uint8))

    @np.errstate(all="ignore")
    def _leading_axes(self, algebra: Algebra) -> np.ndarray | None:
        """As many axes as leave the least work, going by a sample. None if that is too much."""
        points = self.quantizer.centred(sample_rows(self.rows, PROBES + self._n_sampled()))
        # Clamped, so that an outlier does not take an axis for itself.
        np.clip(points, -4, 4, out=points)
        points -= points.mean(axis=0)
        probes, points = points[:PROBES], points[PROBES:]
        axes = algebra.principal_axes(points, self._most_axes(), ITERATIONS)
        # A probe's nearest point in the sample stands for the limit during a scan.
        limits = LIMIT_MARGIN * algebra.squared_distances(probes, points).min(axis=1, keepdims=True)
        probes, points = algebra.dots(probes, axes), algebra.dots(points, axes)
        squares, shares = np.zeros((PROBES, len(points)), np.float32), {}
        for count in range(AXIS_STEP, len(axes) + 1, AXIS_STEP):
            added = slice(count - AXIS_STEP, count)
            squares += algebra.squared_distances(probes[:, added], points[:, added])
            kept_panels = 1 - (1 - (squares <= limits).mean(axis=1)) ** self.quantizer.panel_rows
            shares[count] = count / self.metric.point_width + kept_panels.mean()
        count = min(count for count in shares if shares[count] <= min(shares.values()) + NEGLIGIBLE_SHARE)
        return algebra.contracting(algebra.mixed(axes[:count])) if shares[count] <= LARGEST_SHARE else None
