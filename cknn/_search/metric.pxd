from cknn._search.structs cimport Distance


cdef class Metric:
    cdef Distance distance
    cdef readonly str kind
    cdef readonly bint monotone
    cdef readonly object name, params, weights, scales, block, owner
