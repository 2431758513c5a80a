from cknn._search.results.nearest cimport KEEP_ALL, Query
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef int search_in_parts(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil


cdef enum:
    # More queries are better shared out among the threads themselves.
    MOST_SHARED_QUERIES = 32
    LARGEST_SHARED_K = 1024


cdef inline bint suits_parts(Py_ssize_t n_queries, Py_ssize_t k) noexcept nogil:
    return n_queries <= MOST_SHARED_QUERIES and KEEP_ALL < k <= LARGEST_SHARED_K
