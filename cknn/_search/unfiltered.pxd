from cknn._search.structs cimport Part, Query, Workspace


cdef int scan_unfiltered(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count
) except -1 nogil
cdef int measure_all(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count, double* out
) except -1 nogil
