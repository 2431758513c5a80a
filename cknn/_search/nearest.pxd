# The nearest-k set. Every search, every part of a grown index and every merge ends in `offer_many`.
#
# Pairs are appended unsorted, and `settle` sorts them and keeps k. The filters leave few more than k
# to offer, so most queries settle once, which is much cheaper than a heap's unpredictable branches.
from cpython.mem cimport PyMem_RawRealloc
from libc.math cimport INFINITY

from cknn._search.structs cimport Nearest, Part, Query, Workspace
from cknn._search.workspace cimport lists_too_long, out_of_memory, spend


cdef enum:
    VERIFY_BATCH = 32
    LIST_PADDING = 32  # sorting reads up to two more vectors of keys, however few pairs are left


cdef inline Py_ssize_t capacity_for(Py_ssize_t k) noexcept nogil:
    return k + k // 2 + VERIFY_BATCH + 16


cdef inline void reset(Nearest* nearest, double radius) noexcept nogil:
    nearest.size = 0
    nearest.settle_at = nearest.k
    nearest.is_sorted = True
    nearest.floor_distance = -INFINITY
    nearest.floor_row = 0
    nearest.ceiling_distance = radius
    nearest.ceiling_row = INFINITY
    nearest.skipped_row = -1


cdef inline bint is_after(
    double distance, double row, double other_distance, double other_row
) noexcept nogil:
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


cdef inline bint is_too_far(const Nearest* nearest, double distance, Py_ssize_t row) noexcept nogil:
    return is_after(distance, row, nearest.ceiling_distance, nearest.ceiling_row)


cdef inline bint is_excluded(const Nearest* nearest, Py_ssize_t row) noexcept nogil:
    return nearest.excluded != NULL and nearest.excluded[row]


cdef inline int enlarge(double** values, Py_ssize_t capacity) except -1 nogil:
    cdef void* enlarged = PyMem_RawRealloc(values[0], (capacity + LIST_PADDING) * sizeof(double))
    if enlarged == NULL:
        out_of_memory()
    values[0] = <double*>enlarged
    return 0


cdef inline int make_room(Workspace* workspace, Nearest* nearest) except -1 nogil:
    if nearest.k:
        return workspace.kernels.settle(workspace, nearest)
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
    cdef bint is_choosy = limits.excluded or limits.floor_distance >= 0 or limits.ceiling_distance < INFINITY
    cdef Py_ssize_t item, row, size = limits.size
    cdef double distance
    cdef bint wanted
    for item in range(count):
        distance = limits.distances[size] = distances[item]
        row = rows[item]
        limits.rows[size] = row
        wanted = row != limits.skipped_row
        if is_choosy:
            wanted &= not is_too_far(&limits, distance, row)
            wanted &= is_after(distance, row, limits.floor_distance, limits.floor_row)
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
    if nearest.k and nearest.size >= nearest.settle_at:
        workspace.kernels.settle(workspace, nearest)
    return 0


cdef inline void forget(Nearest* nearest, const Part* part) noexcept nogil:
    """Drop a part's rows so that it can be searched again. The ceiling stays true, and stays."""
    cdef Py_ssize_t item, kept = 0
    for item in range(nearest.size):
        nearest.distances[kept] = nearest.distances[item]
        nearest.rows[kept] = nearest.rows[item]
        kept += nearest.rows[item] < part.first_row
    nearest.size = kept


cdef inline Py_ssize_t row_at(const Part* part, Py_ssize_t position) noexcept nogil:
    if part.row_numbers != NULL:
        return part.first_row + part.row_numbers[position]
    return part.first_row + position


cdef inline int verify(
    Workspace* workspace, const Part* part, Query* query, const Py_ssize_t* positions, Py_ssize_t count
) except -1 nogil:
    """Offer up to VERIFY_BATCH rows at their distance of record."""
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    workspace.kernels.measure(workspace, part, query, positions, count, distances, rows)
    return offer_many(workspace, &query.nearest, distances, rows, count)


cdef inline int verify_range(
    Workspace* workspace, const Part* part, Query* query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t item, count
    while start < stop:
        count = min(stop - start, <Py_ssize_t>VERIFY_BATCH)
        for item in range(count):
            positions[item] = start + item
        verify(workspace, part, query, positions, count)
        start += count
    return refresh(workspace, &query.nearest)


cdef inline int offer_copies(
    Workspace* workspace, const Part* part, Query* query, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil:
    """Offer a range of identical rows. They share a distance and ascend, so about k of them will do."""
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef Py_ssize_t item, count, batch = query.nearest.k
    workspace.kernels.measure(workspace, part, query, &start, 1, distances, rows)
    while start < stop and not is_too_far(&query.nearest, distances[0], row_at(part, start)):
        count = min(stop - start, batch if 0 < batch < VERIFY_BATCH else VERIFY_BATCH)
        for item in range(count):
            distances[item] = distances[0]
            rows[item] = row_at(part, start + item)
        offer_many(workspace, &query.nearest, distances, rows, count)
        refresh(workspace, &query.nearest)
        spend(workspace, count)
        start += count
        batch = min(2 * batch, <Py_ssize_t>VERIFY_BATCH)
    return 0
