cimport cython

from cknn._search.distance.distance cimport Distance
from cknn._search.ledger cimport Ledger
from cknn._search.results.nearest cimport Search
from cknn._search.storage.segment_view cimport SegmentView


@cython.final
cdef class Lineup:
    cdef tuple segments
    cdef Ledger ledger  # or None
    cdef SegmentView* views
    cdef Search* searches
    cdef const Distance** distances  # each segment's, as it was calibrated
    cdef Py_ssize_t n_segments, n_rows, block_size, inline_queries
