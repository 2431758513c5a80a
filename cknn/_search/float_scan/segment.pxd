from cknn._search.segment cimport Segment


cdef class FloatScanSegment(Segment):
    pass
