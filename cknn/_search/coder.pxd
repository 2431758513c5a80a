from cknn._search.levels cimport Level
from cknn._search.metric cimport Metric
from cknn._search.structs cimport Coding


cdef class Coder:
    cdef Coding coding
    cdef Level level
    cdef Metric metric
    cdef tuple kept_alive
    cdef readonly Py_ssize_t panel_rows, panel_bytes
