# A query that is equally far from every row, as one of zeros is under the cosine distance.
from cknn._search.results.nearest cimport Query
from cknn._search.results.verify cimport offer_copies
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef inline bint is_zero(const double* values, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        if values[column] != 0:
            return False
    return True


cdef inline int offer_all_tied(
    Workspace* workspace, const SegmentView* segment, Query* query
) except -1 nogil:
    """Whichever row is measured will do, so the rows are taken in their own order."""
    cdef SegmentView in_order = segment[0]
    in_order.row_numbers = NULL
    return offer_copies(workspace, &in_order, query, 0, segment.rows.n_rows)
