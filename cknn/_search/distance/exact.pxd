from cknn._search.results.nearest cimport Query
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef int measure(
    Workspace* workspace, const SegmentView* segment, const Query* query, const Py_ssize_t* positions,
    Py_ssize_t count, double* distances, Py_ssize_t* rows,
) except -1 nogil
cdef double call_back(
    Workspace* workspace, const Query* query, const double* values, Py_ssize_t row
) except -1 nogil
cdef double checked(double value, Py_ssize_t query_number, Py_ssize_t row) except -1 nogil
