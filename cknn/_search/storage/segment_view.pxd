from libc.stdint cimport int32_t

from cknn._search.storage.rows cimport Matrix
from cknn._search.storage.sparse cimport SparseMatrix


cdef struct SegmentView:
    # A run of training rows, as the kernels see it. Searches name its rows by position.
    Py_ssize_t first_row
    const Py_ssize_t* numbers  # of its rows, ascending; NULL if they count up from first_row
    Matrix rows
    const SparseMatrix* sparse  # if it is not NULL, `rows` has only a shape
    bint rows_in_leaf_order
    const int32_t* row_numbers  # which of its rows is at each position; NULL if they are in order
    double unit  # a power of two that brings usual gaps to where floats can square them
    const void* layout  # the search structure's own


cdef inline Py_ssize_t place_at(const SegmentView* segment, Py_ssize_t position) noexcept nogil:
    return position if segment.row_numbers == NULL else segment.row_numbers[position]


cdef inline Py_ssize_t row_at(const SegmentView* segment, Py_ssize_t position) noexcept nogil:
    if segment.numbers != NULL:
        return segment.numbers[place_at(segment, position)]
    return segment.first_row + place_at(segment, position)
