cimport cython
cimport numpy as cnp


@cython.final
cdef class Request:
    cdef readonly Py_ssize_t k
    cdef readonly object n_jobs, verbose
    cdef readonly cnp.ndarray excluded, radius, skip, after_row, same_group, other_group
    cdef readonly object groups
    cdef readonly tuple listed
    cdef public bint skips_self, wants_order
    cdef readonly bint wants_ties, needs_plan
    cdef readonly tuple out

    cdef Request copy(self)
