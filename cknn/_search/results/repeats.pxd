# Queries of whole numbers, such as colours, often repeat, and leaf order brings the repeats into one block.
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from cknn._search.results.nearest cimport KEEP_ALL, Nearest, Query, RowFilter

cdef enum:
    LARGEST_BLOCK = 128
    SLOTS_LOG2 = 9


cdef struct Repeats:
    Query* copies[LARGEST_BLOCK]
    const Query* originals[LARGEST_BLOCK]
    Py_ssize_t count


cdef inline bint asks_the_same(const Query* a, const Query* b, Py_ssize_t width) noexcept nogil:
    """Of the same rows, and with nothing found yet."""
    cdef Py_ssize_t column
    for column in range(width):
        if a.at.values[column] != b.at.values[column]:
            return False
    return (
        a.nearest.size == b.nearest.size == 0
        and a.nearest.ceiling_distance == b.nearest.ceiling_distance
        and a.nearest.ceiling_row == b.nearest.ceiling_row
        and memcmp(&a.nearest.filter, &b.nearest.filter, sizeof(RowFilter)) == 0
    )


cdef inline Py_ssize_t set_repeats_aside(
    Repeats* repeats, Query** queries, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """Move the other queries to the front, and count them."""
    cdef uint8_t slots[1 << SLOTS_LOG2]  # a kept query's place, plus 1
    cdef Py_ssize_t item, column, n_kept = 0
    cdef uint64_t key
    cdef const Nearest* first = &queries[0].nearest
    cdef Query* query
    repeats.count = 0
    if count > LARGEST_BLOCK or first.k == KEEP_ALL or first.filter.skipped_row >= 0:
        return count
    memset(slots, 0, sizeof(slots))
    for item in range(count):
        query, key = queries[item], 0
        for column in range(width):
            key = ((key >> 29) + (<const uint64_t*>query.at.values)[column]) * 0x9e3779b97f4a7c15ULL
        key >>= 64 - SLOTS_LOG2
        if slots[key] and asks_the_same(query, queries[slots[key] - 1], width):
            repeats.copies[repeats.count], repeats.originals[repeats.count] = query, queries[slots[key] - 1]
            repeats.count += 1
        else:
            queries[n_kept] = query
            n_kept += 1
            slots[key] = n_kept
    return n_kept


cdef inline void answer_repeats(const Repeats* repeats) noexcept nogil:
    cdef Py_ssize_t item
    cdef const Nearest* found
    cdef Nearest* nearest
    for item in range(repeats.count):
        found, nearest = &repeats.originals[item].nearest, &repeats.copies[item].nearest
        memcpy(nearest.distances, found.distances, found.size * sizeof(double))
        memcpy(nearest.rows, found.rows, found.size * sizeof(double))
        nearest.size, nearest.settle_at, nearest.is_sorted = found.size, found.settle_at, found.is_sorted
        nearest.ceiling_distance, nearest.ceiling_row = found.ceiling_distance, found.ceiling_row
