cimport numpy as cnp

from cknn._search.distance.metric cimport Metric
from cknn._search.results.nearest cimport Search
from cknn._search.storage.segment_view cimport SegmentView


cdef class Segment:
    cdef SegmentView view
    cdef Search search
    cdef readonly Metric metric
    cdef readonly cnp.ndarray rows
    cdef object own_numbers, positions
    cdef readonly str algorithm
    cdef readonly Py_ssize_t block_size  # how many queries it likes to search for at once
    cdef readonly Py_ssize_t inline_queries  # up to this many cost less than planning threads for them would
    cdef public object ledger  # if its structure was in doubt
    cdef public double nanoseconds_per_query

    cdef void choose_unit(self) noexcept
