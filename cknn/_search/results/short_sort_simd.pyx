# lanes: float32
"""Sort a short list of (distance, row) pairs by counting, for each, the pairs before it.

Counting is quadratic but has no branches, and float keys put twice as many in a vector as the distances
would. Rounding keeps their order but can make them equal, so equal keys are then compared in full.
"""

from libc.float cimport DBL_MAX
from libc.stdint cimport uint8_t

from cknn._search.results.nearest cimport SortKernels, is_after
from cknn._search.simd.simd cimport (
    LANES, REAL_EPSILON, REAL_MAX, lane_int, real, v_load, v_splat, v_store, v_tally, vec,
)

cdef enum:
    # Counting beats partitioning up to about here.
    MOST_VECTORS = 8 - (LANES >> 4) * 4
    LONGEST = MOST_VECTORS * LANES


cdef inline void count_at_least(
    const real* keys, Py_ssize_t count, Py_ssize_t n_vectors, lane_int* counts
) noexcept nogil:
    """For each key, how many are at least as large, in the lowest byte."""
    cdef vec tallies[MOST_VECTORS]
    cdef Py_ssize_t item, vector
    for vector in range(n_vectors):
        tallies[vector] = v_splat(1 / REAL_EPSILON)
    for item in range(count):
        for vector in range(n_vectors):
            tallies[vector] = v_tally(tallies[vector], v_load(keys + vector * LANES), v_splat(keys[item]))
    for vector in range(n_vectors):
        v_store(<real*>counts + vector * LANES, tallies[vector])


cdef inline void sort_by_rank(
    double* distances, double* rows, Py_ssize_t count, Py_ssize_t n_vectors
) noexcept nogil:
    cdef double old_distances[LONGEST]
    cdef double old_rows[LONGEST]
    cdef real keys[LONGEST]
    cdef lane_int counts[LONGEST]
    cdef uint8_t taken[LONGEST]
    cdef Py_ssize_t item, place, n_tied = 0
    cdef real key
    cdef double origin = min(distances[0], DBL_MAX)
    for item in range(n_vectors * LANES):
        old_distances[item] = distances[item]
        old_rows[item] = rows[item]
        key = distances[item] - origin
        keys[item] = key if key < REAL_MAX else REAL_MAX  # a NaN would have no place
        taken[item] = 0
    count_at_least(keys, count, n_vectors, counts)
    for item in range(count):
        place = count - <uint8_t>counts[item]
        n_tied += taken[place]
        distances[place + taken[place]] = old_distances[item]
        rows[place + taken[place]] = old_rows[item]
        taken[place] += 1
    if n_tied:
        order_ties(distances, rows, count)


cdef void order_ties(double* distances, double* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t item, place
    cdef double distance, row
    for item in range(1, count):
        distance, row = distances[item], rows[item]
        place = item
        while place and is_after(distances[place - 1], rows[place - 1], distance, row):
            distances[place], rows[place] = distances[place - 1], rows[place - 1]
            place -= 1
        distances[place], rows[place] = distance, row


cdef void sort_short(double* distances, double* rows, Py_ssize_t count) noexcept nogil:
    """Up to LIST_PADDING places after the lists are read."""
    if count <= LANES:
        sort_by_rank(distances, rows, count, 1)
    elif count <= 2 * LANES:
        sort_by_rank(distances, rows, count, 2)
    elif count <= 4 * LANES:
        sort_by_rank(distances, rows, count, 4)
    elif count <= 6 * LANES:
        sort_by_rank(distances, rows, count, min(6, <Py_ssize_t>MOST_VECTORS))
    else:
        sort_by_rank(distances, rows, count, MOST_VECTORS)


def install(size_t kernels):
    (<SortKernels*>kernels).longest_short_list = LONGEST
    (<SortKernels*>kernels).sort_short = sort_short
