"""Labels that compiled loops read as they are. Booleans and unsigned integers are read as signed ones."""

cimport numpy as cnp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

ctypedef fused label_t:
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double


cdef inline bint is_number_column(column):
    if not cnp.PyArray_CheckExact(column) or cnp.PyArray_NDIM(column) != 1 or cnp.PyArray_SIZE(column) == 0:
        return False
    return cnp.PyArray_TYPE(column) <= cnp.NPY_DOUBLE  # booleans, integers, float32 and float64


cdef inline cnp.ndarray readable(cnp.ndarray column, int type_number):
    if cnp.PyArray_TYPE(column) == type_number and cnp.PyArray_ISCARRAY_RO(column):
        return column
    return cnp.PyArray_FROM_OTF(column, type_number, cnp.NPY_ARRAY_IN_ARRAY)
