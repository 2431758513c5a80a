"""A page: the neighbours of some queries, as a vote reads them.

In Python it is `(distances, rows)`: one line for each query, sorted by (distance, row) and padded with
row -1. Where the training columns are elsewhere, a classifier's page may bring them along as
`(distances, rows, codes, sample_weights)`, all of one shape; the last may be None.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.views cimport vector_data
from cknn.neighbors.voters cimport Voters


cdef struct Page:
    const double *distances
    const Py_ssize_t *rows
    const int32_t *codes
    const double *sample_weights
    const double *kernel  # a user's weights for the first `kernel_width` of each line
    Py_ssize_t width
    Py_ssize_t kernel_width
    bint has_own_voters
    bint is_weighted  # whether a vote can be other than 1


cdef inline Page page_of(tuple arrays, cnp.ndarray kernel, Voters voters) except *:
    """All but `is_weighted`, which depends on the rules of the vote. The arrays must outlive the result."""
    cdef cnp.ndarray rows = arrays[1]
    cdef Py_ssize_t width = cnp.PyArray_DIM(rows, 1)
    cdef Py_ssize_t size = cnp.PyArray_DIM(rows, 0) * width
    cdef Page page
    page.distances = <double *>vector_data(arrays[0], cnp.NPY_FLOAT64, size)
    page.rows = <Py_ssize_t *>vector_data(rows, cnp.NPY_INTP, size)
    page.width = width
    page.kernel = <double *>vector_data(kernel, cnp.NPY_FLOAT64, 0)
    page.kernel_width = 0 if kernel is None else cnp.PyArray_DIM(kernel, 1)
    page.has_own_voters = len(arrays) > 2
    if page.has_own_voters:
        page.codes = <int32_t *>vector_data(arrays[2], cnp.NPY_INT32, size)
        page.sample_weights = <double *>vector_data(arrays[3], cnp.NPY_FLOAT64, size)
    else:
        page.codes = voters.code_data
        page.sample_weights = voters.sample_weight_data
    return page


cdef inline Py_ssize_t voter_at(const Page *page, Py_ssize_t entry) noexcept nogil:
    """Where this entry's code, sample weight and targets are."""
    return entry if page.has_own_voters else page.rows[entry]


cdef inline Py_ssize_t last_row(const Page *page, Py_ssize_t line) noexcept nogil:
    return page.rows[(line + 1) * page.width - 1]
