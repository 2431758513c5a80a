"""The rows of a full-precision scan, which builds nothing."""

from cknn._search.distance.metric cimport Metric

from cknn._search.simd.levels import kernel


cdef class FloatScanSegment(Segment):
    def __init__(self, Metric metric, rows):
        super().__init__(metric, rows)
        lane_bits = 32 if rows.itemsize <= 4 or metric.float32_points else 64
        kernel(metric.level, "float_scan.search_simd", lane_bits).install(<size_t>&self.search)
