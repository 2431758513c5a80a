cimport cython
cimport numpy as cnp


@cython.final
cdef class Request:
    cdef readonly Py_ssize_t k
    cdef readonly object n_jobs, verbose
    cdef readonly cnp.ndarray excluded, radius, skip, after_row
    cdef public bint skips_self, wants_order
    cdef readonly bint wants_ties
    cdef readonly tuple out
