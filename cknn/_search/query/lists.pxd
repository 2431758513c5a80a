cimport numpy as cnp


cdef class NeighbourLists:
    cdef readonly cnp.ndarray distances, rows, offsets, numbers
    cdef public object voters, source


cdef cnp.ndarray adopted(double** values, cnp.npy_intp size, int type_number)
