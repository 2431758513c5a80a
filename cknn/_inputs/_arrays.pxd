"""NumPy arrays through the C interface, where a Python call or a memoryview would cost more than the work."""

cimport numpy as cnp


cdef inline cnp.ndarray new_vector(cnp.npy_intp length, int type_number):
    return cnp.PyArray_EMPTY(1, &length, type_number, 0)


cdef inline double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)
