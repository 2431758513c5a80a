cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t

from cknn._search.structs cimport Matrix, Nearest, Query, Workspace


cdef extern from "cpu.h":
    void prefetch(const void* address) nogil


cdef struct Request:
    Matrix queries
    Py_ssize_t count
    const Py_ssize_t* positions  # which rows of `queries`, or NULL for all
    Py_ssize_t first_number
    Py_ssize_t k
    # `skip`, `radius` and `after_row` have an entry for every row of `queries`.
    const Py_ssize_t* skip
    const uint8_t* excluded
    const double* radius
    const Py_ssize_t* after_row


cdef struct Block:
    Query* queries
    Query** pointers
    Py_ssize_t capacity
    Py_ssize_t size


cdef inline Py_ssize_t position_of(const Request* request, Py_ssize_t item) noexcept nogil:
    return item if request.positions == NULL else request.positions[item]


@cython.final
cdef class Call:
    cdef Workspace workspace
    cdef Request request
    cdef Block block
    cdef Nearest found  # the lists of a radius search, end to end
    cdef cnp.ndarray table

    cdef int allocate_block(self, Py_ssize_t most_queries, Py_ssize_t k) except -1
    cdef int load_block(self, Py_ssize_t start) except -1 nogil
    cdef int refuse(self) except -1 with gil
