cimport numpy as cnp

from cknn._search.segment cimport Segment
from cknn._search.tree.layout cimport Tree, TreeKernels


cdef class TreeSegment(Segment):
    cdef Tree tree
    cdef TreeKernels kernels
    cdef readonly cnp.ndarray columns, row_numbers, nodes, cuts
