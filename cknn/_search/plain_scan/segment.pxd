from cknn._search.results.nearest cimport Query
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef int measure_all(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count, double* out
) except -1 nogil
cdef int offer_all(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil
