"""Sort the entries of sparse rows by column, several times faster than SciPy does and on any thread."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc, qsort

cimport numpy as cnp

from cknn._inputs._arrays cimport doubles

cnp.import_array()

cdef enum:
    # Counting the smaller columns takes no branch, but its time grows with the square of a row's length.
    LONGEST_COUNTED_ROW = 400


cdef struct Entry:
    int32_t column
    double value


cdef int by_column(const void* a, const void* b) noexcept nogil:
    return (<const Entry*>a).column - (<const Entry*>b).column


cdef inline int32_t* integers(cnp.ndarray array) noexcept:
    return <int32_t*>cnp.PyArray_DATA(array)


def sort_rows(rows, out, Py_ssize_t start, Py_ssize_t stop):
    """Write these rows of float64 values to `out`, sorted. False if one has a column twice."""
    cdef const int32_t* indptr = integers(rows.indptr)
    cdef const int32_t* columns = integers(rows.indices)
    cdef const double* values = doubles(rows.data)
    cdef int32_t* sorted_columns = integers(out.indices)
    cdef double* sorted_values = doubles(out.data)
    cdef Py_ssize_t row, entry, other, first, count
    cdef int32_t column, rank
    cdef Py_ssize_t rank_sum
    cdef bint is_distinct = True
    cdef Entry* entries
    with nogil:
        for row in range(start, stop):
            first, count = indptr[row], indptr[row + 1] - indptr[row]
            if count <= LONGEST_COUNTED_ROW:
                rank_sum = 0
                for entry in range(first, first + count):
                    column, rank = columns[entry], 0
                    for other in range(first, first + count):
                        rank += columns[other] < column
                    sorted_columns[first + rank], sorted_values[first + rank] = column, values[entry]
                    rank_sum += rank
                is_distinct &= 2 * rank_sum == count * (count - 1)
                continue
            entries = <Entry*>malloc(count * sizeof(Entry))
            if entries == NULL:
                raise MemoryError("No memory for sorting a sparse row.")
            for entry in range(count):
                entries[entry] = Entry(columns[first + entry], values[first + entry])
            qsort(entries, count, sizeof(Entry), by_column)
            for entry in range(count):
                sorted_columns[first + entry] = entries[entry].column
                sorted_values[first + entry] = entries[entry].value
                is_distinct &= entry == 0 or entries[entry].column != entries[entry - 1].column
            free(entries)
    return is_distinct
