# A stable, branch-free partition of parallel columns, for the tree build and the sort.
from libc.stdint cimport uint16_t

from cknn._search.simd.simd cimport (
    ALL_LANES, LANES, count_bits, first_lanes, real, v_compress, v_load, v_store, v_store_first, vec,
)


cdef inline void partition(
    real* values, Py_ssize_t count, const uint16_t* goes_left, real* spare
) noexcept nogil:
    """Move the values whose bits are set to the front. Nothing past `count` is written."""
    cdef Py_ssize_t n_whole = <size_t>count // LANES
    cdef Py_ssize_t vector, n_left = 0, n_right = 0
    cdef unsigned mask
    cdef vec lanes
    for vector in range(n_whole):
        lanes = v_load(values + vector * LANES)
        mask = goes_left[vector]
        v_store(values + n_left, v_compress(lanes, mask))
        v_store(spare + n_right, v_compress(lanes, mask ^ ALL_LANES))
        n_left += count_bits(mask)
        n_right += LANES - count_bits(mask)

    lanes = v_load(values + n_whole * LANES)
    mask = goes_left[n_whole] & first_lanes(count - n_whole * LANES)
    v_store_first(values + n_left, v_compress(lanes, mask), count_bits(mask))
    v_store(spare + n_right, v_compress(lanes, mask ^ ALL_LANES))
    n_left += count_bits(mask)

    n_right = count - n_left
    n_whole = <size_t>n_right // LANES
    for vector in range(n_whole):
        v_store(values + n_left + vector * LANES, v_load(spare + vector * LANES))
    v_store_first(values + n_left + n_whole * LANES, v_load(spare + n_whole * LANES), <size_t>n_right % LANES)
