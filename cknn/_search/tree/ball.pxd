from libc.stdint cimport int32_t

from cknn._search.results.nearest cimport Query
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef struct Ball:
    # The rows within a radius of one query, without their distances.
    Query query
    double radius
    Py_ssize_t count
    int32_t* rows  # room for every row, or NULL to count only
    int32_t first_row  # lower rows are left out of `rows`, and then of the count
    unsigned* marks  # mark_words(n_rows) words of zeros, which are left so


cdef inline Py_ssize_t words_for(Py_ssize_t n_bits) noexcept nogil:
    return (n_bits + 31) >> 5


cdef inline Py_ssize_t mark_words(Py_ssize_t n_rows) noexcept nogil:
    """A bit for each row, and then a bit for each word of those."""
    return words_for(n_rows) + words_for(words_for(n_rows))


# Sets `count`, and puts the rows in ascending order.
ctypedef int (*FillBall)(Workspace*, const SegmentView*, Ball*) except -1 nogil
