cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t


cdef struct Codes:
    # A column of bytes or of int32, which may be one of a matrix.
    const char *data
    Py_ssize_t stride
    bint are_bytes


cdef inline int32_t code_at(const Codes *codes, Py_ssize_t voter) noexcept nogil:
    cdef const char *item = codes.data + voter * codes.stride
    return (<const uint8_t *>item)[0] if codes.are_bytes else (<const int32_t *>item)[0]


@cython.final
cdef class Voters:
    cdef readonly cnp.ndarray classes
    cdef readonly cnp.ndarray codes
    cdef readonly cnp.ndarray class_of_code
    cdef readonly cnp.ndarray class_weights
    cdef readonly cnp.ndarray targets
    cdef readonly cnp.ndarray sample_weights
    cdef cnp.ndarray class_numbers  # 0, 1, 2... in the narrowest unsigned type
    cdef Codes code_column
    # Each is NULL where its array is None.
    cdef const int32_t *class_of_code_data
    cdef const double *class_weight_data
    cdef const double *target_data
    cdef const double *sample_weight_data
    # Only one of these is not 0.
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t n_targets
    cdef Py_ssize_t n_indicators
