# lanes: float64
"""Sort a nearest-k set by (distance, row), and keep the first k."""

from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy, memset

from cknn._search.results.nearest cimport KEEP_ALL, Nearest, SortKernels, is_after
from cknn._search.simd.partition cimport partition
from cknn._search.simd.simd cimport (
    LANES, count_bits, first_lanes, real, v_at_most, v_greatest, v_least, v_load, v_max, v_min, v_splat, vec,
)
from cknn._search.storage.rows cimport PADDING
from cknn._search.workspace cimport Workspace, reserve, spend

cdef enum:
    SHORTEST_DEALT = 256
    LONGEST_DEALT = 1 << 20  # as dealing takes a copy
    PAIRS_PER_BUCKET = 16
    # Writing to more places at once would leave the cache.
    MOST_BUCKETS = 256
    # Distances that crowd into one bucket time after time are left to the quicksort.
    MOST_DEALS = 4


cdef inline Py_ssize_t choose_pivot(
    const real* distances, const real* rows, Py_ssize_t count, uint64_t* random
) noexcept nogil:
    """The median of three random pairs, one from each third."""
    cdef Py_ssize_t picks[3]
    cdef Py_ssize_t third
    for third in range(3):
        random[0] = random[0] * 6364136223846793005ULL + 1442695040888963407ULL
        picks[third] = third * (count // 3) + ((random[0] >> 40) * (count // 3) >> 24)
    cdef Py_ssize_t a = picks[0], b = picks[1], c = picks[2]
    cdef bint a_after_b = is_after(distances[a], rows[a], distances[b], rows[b])
    cdef bint b_after_c = is_after(distances[b], rows[b], distances[c], rows[c])
    cdef bint a_after_c = is_after(distances[a], rows[a], distances[c], rows[c])
    return picks[(a_after_b == b_after_c) + 2 * ((a_after_b != b_after_c) & (a_after_b == a_after_c))]


cdef int sort_first(
    Workspace* workspace, const SortKernels* sorting, real* distances, real* rows, Py_ssize_t count,
    Py_ssize_t wanted, real* spare,
) except -1 nogil:
    """A quicksort that leaves alone whatever falls past the first `wanted`."""
    cdef uint16_t* goes_left = <uint16_t*>(spare + count + PADDING)
    cdef uint64_t random = workspace.work
    cdef Py_ssize_t pivot, vector, n_left
    cdef vec pivot_distance, pivot_row, distance
    cdef unsigned mask
    while count > sorting.longest_short_list:
        spend(workspace, count)
        pivot = choose_pivot(distances, rows, count, &random)
        pivot_distance = v_splat(distances[pivot])
        pivot_row = v_splat(rows[pivot])
        n_left = 0
        for vector in range(count // LANES + 1):
            distance = v_load(distances + vector * LANES)
            mask = ~v_at_most(pivot_distance, distance) | v_at_most(v_load(rows + vector * LANES), pivot_row)
            mask &= v_at_most(distance, pivot_distance) & first_lanes(count - vector * LANES)
            goes_left[vector] = mask
            n_left += count_bits(mask)
        partition(distances, count, goes_left, spare)
        partition(rows, count, goes_left, spare)
        if n_left < wanted:
            sort_first(
                workspace, sorting, distances + n_left, rows + n_left, count - n_left, wanted - n_left, spare
            )
        count = n_left
    sorting.sort_short(<double*>distances, <double*>rows, count)
    return 0


cdef int sort_all(
    Workspace* workspace, const SortKernels* sorting, real* distances, real* rows, Py_ssize_t count,
    real* spare, int deals_left,
) except -1 nogil:
    """Deal the pairs into buckets by distance, and sort each. `spare` has room for a copy of the pairs.

    Rounding never reverses an order, so a lower distance is never in a later bucket.
    """
    cdef Py_ssize_t starts[MOST_BUCKETS + 2]
    cdef Py_ssize_t item, place, n_buckets = min(count // PAIRS_PER_BUCKET, <Py_ssize_t>MOST_BUCKETS)
    cdef real least = INFINITY, scale = 0
    if count >= SHORTEST_DEALT and deals_left:
        scale = (n_buckets - 0.5) / range_of(distances, count, &least)
    if not 0 < scale < INFINITY:
        return sort_first(workspace, sorting, distances, rows, count, count, spare)
    spend(workspace, count)
    memcpy(spare, distances, count * sizeof(real))
    memcpy(spare + count, rows, count * sizeof(real))
    memset(starts, 0, (n_buckets + 2) * sizeof(Py_ssize_t))
    for item in range(count):
        starts[<Py_ssize_t>((spare[item] - least) * scale) + 2] += 1
    for item in range(n_buckets):
        starts[item + 2] += starts[item + 1]
    for item in range(count):
        place = <Py_ssize_t>((spare[item] - least) * scale) + 1
        distances[starts[place]], rows[starts[place]] = spare[item], spare[count + item]
        starts[place] += 1
    for item in range(n_buckets):
        place, count = starts[item], starts[item + 1] - starts[item]
        if count > 1:
            sort_all(workspace, sorting, distances + place, rows + place, count, spare, deals_left - 1)
    return 0


cdef inline real range_of(const real* values, Py_ssize_t count, real* least) noexcept nogil:
    cdef vec lows = v_load(values + count - LANES), highs = lows
    cdef Py_ssize_t vector
    for vector in range(count // LANES):
        lows = v_min(lows, v_load(values + vector * LANES))
        highs = v_max(highs, v_load(values + vector * LANES))
    least[0] = v_least(lows)
    return v_greatest(highs) - least[0]


cdef int settle(Workspace* workspace, Nearest* nearest) except -1 nogil:
    cdef const SortKernels* sorting = nearest.sorting
    cdef Py_ssize_t size = nearest.size
    cdef Py_ssize_t kept = size if nearest.k == KEEP_ALL else min(size, nearest.k)
    cdef real* spare
    if size > 1 and not nearest.is_sorted:
        if size <= sorting.longest_short_list:
            sorting.sort_short(nearest.distances, nearest.rows, size)
        elif SHORTEST_DEALT <= size <= LONGEST_DEALT and kept == size:
            spare = <real*>reserve(&workspace.sorting, 2 * (size + PADDING) * sizeof(real))
            sort_all(
                workspace, sorting, <real*>nearest.distances, <real*>nearest.rows, size, spare, MOST_DEALS
            )
        else:
            spare = <real*>reserve(&workspace.sorting, (size + PADDING) * (sizeof(real) + sizeof(uint16_t)))
            sort_first(workspace, sorting, <real*>nearest.distances, <real*>nearest.rows, size, kept, spare)
    nearest.is_sorted = True
    nearest.size = kept
    if nearest.k != KEEP_ALL and kept == nearest.k:
        nearest.ceiling_distance = nearest.distances[kept - 1]
        nearest.ceiling_row = nearest.rows[kept - 1]
        nearest.settle_at = kept + kept // 4 + 1
    return 0


def install(size_t kernels):
    (<SortKernels*>kernels).settle = settle
