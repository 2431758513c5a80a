# Measuring only the rows that a request lists for a query, with no filter.
from cknn._search.results.nearest cimport VERIFY_BATCH, Query, refresh
from cknn._search.results.verify cimport verify
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace


cdef inline int offer_listed(
    Workspace* workspace, const SegmentView* segment, Query* query, const Py_ssize_t* places,
    Py_ssize_t start, Py_ssize_t stop,
) except -1 nogil:
    """`places` are lines of the segment's stored rows, or -1 for a row that is not there."""
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t item, count = 0
    cdef SegmentView stored = segment[0]
    if not stored.rows_in_leaf_order:
        stored.row_numbers = NULL
    for item in range(start, stop):
        positions[count] = places[item]
        count += places[item] >= 0
        if count == VERIFY_BATCH or (count and item == stop - 1):
            verify(workspace, &stored, query, positions, count)
            refresh(workspace, &query.nearest)
            count = 0
    return 0
