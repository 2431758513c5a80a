cimport numpy as cnp

from cknn._search.coder cimport Coder
from cknn._search.levels cimport Level
from cknn._search.metric cimport Metric
from cknn._search.structs cimport Part, Search
from cknn._search.workspace cimport Cancellation


cdef class Segment:
    cdef Part part
    cdef Search search
    cdef readonly Metric metric
    cdef readonly Level level
    cdef readonly cnp.ndarray rows, row_numbers
    cdef readonly Py_ssize_t block_size  # how many queries it likes to search for at once
    cdef public double nanoseconds_per_query
    cdef list kept_alive


cdef class TreeSegment(Segment):
    cdef readonly cnp.ndarray columns


cdef class ScanSegment(Segment):
    cdef readonly Coder coder
    cdef readonly TreeSegment outline
