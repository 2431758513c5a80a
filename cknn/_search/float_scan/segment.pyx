"""The rows of a full-precision scan, which builds nothing."""

from cknn._search.distance.metric cimport Metric

from cknn._search.simd.levels import kernel


cdef class FloatScanSegment(Segment):
    def __init__(self, Metric metric, rows):
        super().__init__(metric, rows)
        self.choose_unit()
        lane_bits = 32 if rows.itemsize <= 4 or metric.float32_points or metric.has_panel_formula else 64
        if metric.has_panel_formula:
            self.block_size = 512  # Each block makes the panels anew.
        kernel(metric.level, "float_scan.search_simd", lane_bits).install(<size_t>&self.search)
