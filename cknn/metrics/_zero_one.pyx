"""Recognise the usual binary labels in one pass, which spares encoding them."""

cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t

from cknn.metrics._number_columns cimport is_number_column, label_t, readable

cnp.import_array()


cdef bint mark_ones(const label_t *labels, Py_ssize_t n_rows, uint8_t *marks) noexcept nogil:
    """Mark the labels that are 1; False if any is neither 0 nor 1."""
    cdef label_t other_bits = 0
    cdef Py_ssize_t row
    for row in range(n_rows):
        if label_t is float or label_t is double:
            marks[row] = labels[row] == 1
            if labels[row] != marks[row]:
                return False
        else:
            marks[row] = <uint8_t>labels[row]
            other_bits |= labels[row] & ~1
    return other_bits == 0


def as_zero_one(y):
    """A boolean array for an array that holds only 0 and 1; None for any other labels."""
    if not is_number_column(y):
        return None
    cdef int type_number = cnp.PyArray_TYPE(y)
    cdef cnp.ndarray column = readable(y, type_number)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, column.shape, cnp.NPY_BOOL, 0)
    cdef const void *labels = cnp.PyArray_DATA(column)
    cdef uint8_t *marks = <uint8_t *>cnp.PyArray_DATA(result)
    cdef Py_ssize_t n_rows = column.shape[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(column)
    cdef bint is_zero_one
    if type_number == cnp.NPY_DOUBLE:
        is_zero_one = mark_ones(<const double *>labels, n_rows, marks)
    elif type_number == cnp.NPY_FLOAT:
        is_zero_one = mark_ones(<const float *>labels, n_rows, marks)
    elif width == 8:
        is_zero_one = mark_ones(<const int64_t *>labels, n_rows, marks)
    elif width == 4:
        is_zero_one = mark_ones(<const int32_t *>labels, n_rows, marks)
    elif width == 2:
        is_zero_one = mark_ones(<const int16_t *>labels, n_rows, marks)
    else:
        is_zero_one = mark_ones(<const int8_t *>labels, n_rows, marks)
    return result if is_zero_one else None
