# From positions in a segment to pairs in a query's nearest set.
from cknn._search.distance.exact cimport measure
from cknn._search.results.nearest cimport VERIFY_BATCH, Nearest, Query, is_too_far, offer_many, refresh
from cknn._search.storage.segment_view cimport SegmentView, row_at
from cknn._search.workspace cimport Workspace, spend


cdef inline void forget(Nearest* nearest, const SegmentView* segment) noexcept nogil:
    """Drop a segment's rows so that it can be searched again. The ceiling stays true, and stays."""
    cdef Py_ssize_t item, kept = 0
    for item in range(nearest.size):
        nearest.distances[kept] = nearest.distances[item]
        nearest.rows[kept] = nearest.rows[item]
        kept += nearest.rows[item] < segment.first_row
    nearest.size = kept


cdef inline int verify(
    Workspace* workspace, const SegmentView* segment, Query* query, const Py_ssize_t* positions,
    Py_ssize_t count
) except -1 nogil:
    """Offer up to VERIFY_BATCH rows at their distance of record."""
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    measure(workspace, segment, query, positions, count, distances, rows)
    return offer_many(workspace, &query.nearest, distances, rows, count)


cdef inline int verify_range(
    Workspace* workspace, const SegmentView* segment, Query* query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t item, count
    while start < stop:
        count = min(stop - start, <Py_ssize_t>VERIFY_BATCH)
        for item in range(count):
            positions[item] = start + item
        verify(workspace, segment, query, positions, count)
        start += count
    return refresh(workspace, &query.nearest)


cdef inline int offer_copies(
    Workspace* workspace, const SegmentView* segment, Query* query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """Offer a range of identical rows. They share a distance and ascend, so about k of them will do."""
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef Py_ssize_t item, count, batch = query.nearest.k
    measure(workspace, segment, query, &start, 1, distances, rows)
    while start < stop and not is_too_far(&query.nearest, distances[0], row_at(segment, start)):
        count = min(stop - start, batch if 0 < batch < VERIFY_BATCH else VERIFY_BATCH)
        for item in range(count):
            distances[item] = distances[0]
            rows[item] = row_at(segment, start + item)
        offer_many(workspace, &query.nearest, distances, rows, count)
        refresh(workspace, &query.nearest)
        spend(workspace, count)
        start += count
        batch = min(2 * batch, <Py_ssize_t>VERIFY_BATCH)
    return 0
