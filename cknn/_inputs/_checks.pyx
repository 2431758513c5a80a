"""Checks on float64 arrays, which stop at the first bad value and make no temporary array."""

cimport numpy as cnp
from libc.math cimport floor, isfinite

from cknn._inputs._arrays cimport doubles

cnp.import_array()


def first_not_whole(cnp.ndarray values not None):
    """The first position in a contiguous float64 array that holds no whole number, or -1."""
    cdef const double *value = doubles(values)
    cdef Py_ssize_t position
    for position in range(values.shape[0]):
        if not isfinite(value[position]) or value[position] != floor(value[position]):
            return position
    return -1


def first_outside(cnp.ndarray values not None, double least, double greatest):
    """The first position in a contiguous float64 array that is NaN or out of range, or -1."""
    cdef const double *value = doubles(values)
    cdef Py_ssize_t position
    for position in range(cnp.PyArray_SIZE(values)):
        if not least <= value[position] <= greatest:
            return position
    return -1


def is_float64_vector(values, Py_ssize_t length):
    """Whether compiled loops can read this as it is: a plain, contiguous float64 array of that length."""
    if not cnp.PyArray_CheckExact(values) or cnp.PyArray_TYPE(values) != cnp.NPY_FLOAT64:
        return False
    return cnp.PyArray_NDIM(values) == 1 and len(values) == length and cnp.PyArray_ISCARRAY_RO(values)
