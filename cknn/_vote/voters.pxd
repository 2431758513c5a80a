cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t


@cython.final
cdef class Voters:
    cdef readonly cnp.ndarray classes
    cdef readonly cnp.ndarray codes
    cdef readonly cnp.ndarray class_of_code
    cdef readonly cnp.ndarray class_weights
    cdef readonly cnp.ndarray targets
    cdef readonly cnp.ndarray sample_weights
    cdef cnp.ndarray class_numbers  # 0, 1, 2... in the narrowest unsigned type
    # Each is NULL where its array is None.
    cdef const int32_t *code_data
    cdef const int32_t *class_of_code_data
    cdef const double *class_weight_data
    cdef const double *target_data
    cdef const double *sample_weight_data
    # One of these two is 0.
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t n_targets
