cimport cython

from cknn._search.results.nearest cimport Query


@cython.final
cdef class Ledger:
    cdef readonly str rival_algorithm
    cdef readonly object own, rival
    cdef double per_work, allowance, patience, regret, spent
    cdef Py_ssize_t n_spent_on, n_queries
    cdef bint is_of_tree, is_closed, is_reviewed

    cdef Py_ssize_t largest_block(self) noexcept nogil
    cdef void record(
        self, Py_ssize_t work, const Query* queries, Py_ssize_t n_queries, Py_ssize_t width,
        Py_ssize_t n_together,
    ) noexcept nogil
    cdef bint is_due(self) noexcept nogil
    cdef bint close(self) noexcept
