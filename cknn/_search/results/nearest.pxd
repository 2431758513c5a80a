# The nearest-k set. Every search, every segment of a grown index and every merge ends in `offer_many`.
#
# Pairs are appended unsorted, and `settle` sorts them and keeps k. The filters leave few more than k
# to offer, so most queries settle once, which is much cheaper than a heap's unpredictable branches.
from cpython.mem cimport PyMem_RawRealloc
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from cknn._search.distance.distance cimport Coordinates
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Workspace, lists_too_long, out_of_memory


cdef enum:
    VERIFY_BATCH = 32
    LIST_PADDING = 32  # sorting reads up to two more vectors of keys, however few pairs are left
    KEEP_ALL = 0  # as k, in a radius search: every pair is kept, in memory that grows


cdef struct RowFilter:
    # Which rows a query may have as neighbours. On a page of ties, only the pairs after the floor.
    double floor_distance
    double floor_row
    Py_ssize_t skipped_row
    const uint8_t* excluded  # the same for all the queries of a call
    const int32_t* groups  # of each row, or NULL
    int32_t same_group  # the only one that is allowed, or -1
    int32_t other_group  # one that is not allowed, or -1


cdef struct Nearest:
    # The best (distance, row) pairs so far, in any order. Rows are doubles so that they sort in vectors.
    double* distances
    double* rows
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t k
    Py_ssize_t settle_at
    bint is_sorted
    # No pair after this one is wanted.
    double ceiling_distance
    double ceiling_row
    RowFilter filter
    const SortKernels* sorting


cdef struct SortKernels:
    int (*settle)(Workspace*, Nearest*) except -1 nogil
    void (*sort_short)(double* distances, double* rows, Py_ssize_t count) noexcept nogil
    Py_ssize_t longest_short_list


cdef struct Query:
    Coordinates at
    Py_ssize_t number  # in the caller's table, for messages
    Nearest nearest


# Offers a segment's rows to each query's nearest set. It may overwrite the list of queries.
ctypedef int (*Search)(Workspace*, const SegmentView*, Query** queries, Py_ssize_t count) except -1 nogil


cdef inline int settle(Workspace* workspace, Nearest* nearest) except -1 nogil:
    """Sort the pairs, keep the first k, and lower the ceiling to the last of them."""
    return nearest.sorting.settle(workspace, nearest)


cdef inline Py_ssize_t capacity_for(Py_ssize_t k) noexcept nogil:
    return k + k // 2 + VERIFY_BATCH + 16


cdef inline void reset(Nearest* nearest, double radius) noexcept nogil:
    nearest.size = 0
    nearest.settle_at = nearest.k
    nearest.is_sorted = True
    nearest.filter.floor_distance = -INFINITY
    nearest.filter.floor_row = 0
    nearest.ceiling_distance = radius
    nearest.ceiling_row = INFINITY
    nearest.filter.skipped_row = -1


cdef inline bint is_after(
    double distance, double row, double other_distance, double other_row
) noexcept nogil:
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


cdef inline bint is_too_far(const Nearest* nearest, double distance, Py_ssize_t row) noexcept nogil:
    return is_after(distance, row, nearest.ceiling_distance, nearest.ceiling_row)


cdef inline bint is_paging(const Nearest* nearest) noexcept nogil:
    """A distance may be negative, but is never minus infinity."""
    return nearest.filter.floor_distance > -INFINITY


cdef inline bint excludes_rows(const Nearest* nearest) noexcept nogil:
    return nearest.filter.excluded != NULL or nearest.filter.groups != NULL


cdef inline bint is_excluded(const Nearest* nearest, Py_ssize_t row) noexcept nogil:
    cdef const RowFilter* wanted = &nearest.filter
    cdef bint is_out = wanted.excluded != NULL and wanted.excluded[row]
    if wanted.groups != NULL:
        is_out |= wanted.groups[row] == wanted.other_group
        is_out |= (wanted.same_group >= 0) & (wanted.groups[row] != wanted.same_group)
    return is_out


cdef inline int enlarge(double** values, Py_ssize_t capacity) except -1 nogil:
    cdef void* enlarged = PyMem_RawRealloc(values[0], (capacity + LIST_PADDING) * sizeof(double))
    if enlarged == NULL:
        out_of_memory()
    values[0] = <double*>enlarged
    return 0


cdef inline int make_room(Workspace* workspace, Nearest* nearest) except -1 nogil:
    if nearest.k != KEEP_ALL:
        return settle(workspace, nearest)
    cdef Py_ssize_t capacity = capacity_for(nearest.capacity)
    workspace.spare_pairs -= capacity - nearest.capacity
    if workspace.spare_pairs < 0:
        lists_too_long()
    enlarge(&nearest.distances, capacity)
    enlarge(&nearest.rows, capacity)
    nearest.capacity = capacity
    return 0


cdef inline int offer_many(
    Workspace* workspace, Nearest* nearest, const double* distances, const Py_ssize_t* rows, Py_ssize_t count
) except -1 nogil:
    """Offer up to VERIFY_BATCH pairs."""
    if nearest.size + count > nearest.capacity:
        make_room(workspace, nearest)
    cdef Nearest limits = nearest[0]
    cdef bint is_choosy = excludes_rows(&limits) or is_paging(&limits) or limits.ceiling_distance < INFINITY
    cdef Py_ssize_t item, row, size = limits.size
    cdef double distance
    cdef bint wanted
    for item in range(count):
        # Only a damaged mapped file gives NaN, which no sort could order.
        distance = limits.distances[size] = distances[item] if distances[item] < INFINITY else INFINITY
        row = rows[item]
        limits.rows[size] = row
        wanted = row != limits.filter.skipped_row
        if is_choosy:
            wanted &= not is_too_far(&limits, distance, row)
            wanted &= is_after(distance, row, limits.filter.floor_distance, limits.filter.floor_row)
            wanted &= not is_excluded(&limits, row)
        size += wanted
    nearest.is_sorted &= size == limits.size
    nearest.size = size
    return 0


cdef inline int offer(
    Workspace* workspace, Nearest* nearest, double distance, Py_ssize_t row
) except -1 nogil:
    return offer_many(workspace, nearest, &distance, &row, 1)


cdef inline int refresh(Workspace* workspace, Nearest* nearest) except -1 nogil:
    """Lower the ceiling, if enough has been offered to pay for it."""
    if nearest.k != KEEP_ALL and nearest.size >= nearest.settle_at:
        settle(workspace, nearest)
    return 0
