cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t


@cython.final
cdef class Ranking:
    cdef uint64_t *keys  # sorted
    cdef double *weights  # in the order of the keys; NULL when there are none
    cdef Py_ssize_t first_negative  # the first row whose score is below zero
    cdef Py_ssize_t n_rows, n_scores  # n_scores counts the distinct ones
    cdef readonly double positives, negatives
    cdef readonly bint is_valid
    cdef cnp.ndarray key_array, weight_array  # these own the memory

    # The rest serves only the sort.
    cdef const double *given_scores
    cdef const double *given_weights
    cdef uint64_t borrowed  # the low bits of a key that hold its row and class

    cdef void pack(self, const uint8_t *is_positive, Py_ssize_t n) noexcept nogil
    cdef sort_on_threads(self)
    cdef sort_span(self, Py_ssize_t start, Py_ssize_t stop)
    cdef void fetch_borrowed(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef finish_part(self, Py_ssize_t start, Py_ssize_t stop)
    cdef void add_totals(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
