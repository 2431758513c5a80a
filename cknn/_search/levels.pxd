from cknn._search.structs cimport Kernels


cdef class Level:
    cdef Kernels kernels
    cdef readonly str name
