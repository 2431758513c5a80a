# Moving a finished nearest set into the arrays that a caller gets.
from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY
from libc.string cimport memcpy, memmove

from cknn._search.distance.distance cimport prefetch
from cknn._search.results.nearest cimport Nearest, enlarge


cdef inline void write_pairs(
    const Nearest* nearest, Py_ssize_t count, double* distances, Py_ssize_t* rows
) noexcept nogil:
    """Write `count` pairs, padded with (inf, -1). `distances` may be NULL."""
    cdef Py_ssize_t item
    for item in range(count):
        rows[item] = <Py_ssize_t>nearest.rows[item] if item < nearest.size else -1
        if distances != NULL:
            distances[item] = nearest.distances[item] if item < nearest.size else INFINITY


cdef inline void prefetch_pairs(
    const double* distances, const Py_ssize_t* rows, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    prefetch(rows + first)
    prefetch(rows + first + count - 1)
    if distances != NULL:
        prefetch(distances + first)
        prefetch(distances + first + count - 1)


cdef inline void free_pairs(Nearest* nearest) noexcept nogil:
    PyMem_RawFree(nearest.distances)
    PyMem_RawFree(nearest.rows)
    nearest.distances = nearest.rows = NULL
    nearest.size = nearest.capacity = 0


cdef inline int join_in_place(Nearest* written, Nearest* long_list) except -1 nogil:
    """Append a long list to the few pairs written so far, in its own memory, so that it is not held twice."""
    cdef Py_ssize_t size = written.size + long_list.size
    write_pairs(long_list, long_list.size, NULL, <Py_ssize_t*>long_list.rows)
    prepend(&long_list.distances, long_list.size, written.distances, written.size)
    prepend(&long_list.rows, long_list.size, written.rows, written.size)
    written.distances, long_list.distances = long_list.distances, written.distances
    written.rows, long_list.rows = long_list.rows, written.rows
    written.size = written.capacity = size
    free_pairs(long_list)
    return 0


cdef inline int prepend(
    double** values, Py_ssize_t count, const double* first, Py_ssize_t n_first
) except -1 nogil:
    enlarge(values, count + n_first)
    if n_first:
        memmove(values[0] + n_first, values[0], count * sizeof(double))
        memcpy(values[0], first, n_first * sizeof(double))
    return 0
