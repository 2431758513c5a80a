# The nearest set as a bounded max-heap, for a search that offers every row.
#
# Nearly all of those rows are beyond the top of the heap, which one well-predicted branch finds.
# benchmarks/features/heap.py times it beside the buffer.
from cknn._search.results.nearest cimport KEEP_ALL, Nearest, is_after, offer, settle
from cknn._search.storage.segment_view cimport SegmentView, row_at
from cknn._search.workspace cimport Workspace

cdef enum:
    # With fewer, so many rows enter the heap that appending them and sorting is quicker.
    ROWS_PER_NEIGHBOUR = 50


cdef inline bint suits_heap(const Nearest* nearest, const SegmentView* segment) noexcept nogil:
    return nearest.k != KEEP_ALL and segment.rows.n_rows >= ROWS_PER_NEIGHBOUR * nearest.k


cdef inline int begin_heap(
    Workspace* workspace, Nearest* nearest, const SegmentView* segment
) except -1 nogil:
    """Pairs in descending order are a heap."""
    cdef Py_ssize_t item, other
    if not suits_heap(nearest, segment):
        return 0
    settle(workspace, nearest)
    for item in range(nearest.size // 2):
        other = nearest.size - 1 - item
        nearest.distances[item], nearest.distances[other] = nearest.distances[other], nearest.distances[item]
        nearest.rows[item], nearest.rows[other] = nearest.rows[other], nearest.rows[item]
    nearest.is_sorted = nearest.size < 2
    return 0


cdef inline void sift_last(Nearest* nearest) noexcept nogil:
    """Take in the pair that has just been appended. If the heap was full, it replaces the top."""
    cdef double* distances = nearest.distances
    cdef double* rows = nearest.rows
    cdef Py_ssize_t child, place = nearest.size - 1, k = nearest.k
    cdef double distance = distances[place], row = rows[place]
    if place < k:
        while place and is_after(distance, row, distances[(place - 1) >> 1], rows[(place - 1) >> 1]):
            distances[place], rows[place] = distances[(place - 1) >> 1], rows[(place - 1) >> 1]
            place = (place - 1) >> 1
    else:
        # The new pair still lies at k, where as a second child it can only end the descent.
        nearest.size, place, child = k, 0, 1
        while child < k:
            child += is_after(distances[child + 1], rows[child + 1], distances[child], rows[child])
            if not is_after(distances[child], rows[child], distance, row):
                break
            distances[place], rows[place] = distances[child], rows[child]
            place, child = child, 2 * child + 1
    distances[place], rows[place] = distance, row
    if nearest.size == k:
        nearest.ceiling_distance, nearest.ceiling_row = distances[0], rows[0]


cdef inline int offer_every_row(
    Workspace* workspace, Nearest* nearest, const SegmentView* segment, Py_ssize_t start,
    const double* distances, Py_ssize_t count,
) except -1 nogil:
    """Offer the rows at consecutive positions. Unless `suits_heap`, they are only appended."""
    cdef Py_ssize_t item, size
    cdef bint is_heap = suits_heap(nearest, segment)
    cdef double ceiling = nearest.ceiling_distance
    for item in range(count):
        if not distances[item] > ceiling:
            size = nearest.size
            offer(workspace, nearest, distances[item], row_at(segment, start + item))
            if is_heap and nearest.size > size:
                sift_last(nearest)
            ceiling = nearest.ceiling_distance
    return 0
