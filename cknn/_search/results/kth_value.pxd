# Find a value that at least k of some values do not exceed, and not many more, without sorting them.
from libc.math cimport INFINITY

from cknn._search.simd.simd cimport (
    LANES, LANES_LOG2, REAL_EPSILON, count_bits, real, v_at_most, v_greatest, v_least, v_load, v_max, v_min,
    v_mul, v_splat, v_store, v_sub, v_tally, v_vacancy, vec, vectors_for,
)

cdef enum:
    GROUPS = 16
    GROUP_VECTORS = GROUPS >> LANES_LOG2
    LARGEST_GROUPED_K = 12
    BISECTIONS = 14


cdef inline vec load_or_infinity(const real* values, Py_ssize_t count, Py_ssize_t first) noexcept nogil:
    return v_max(v_load(values + first), v_vacancy(min(max(count - first, 0), <Py_ssize_t>LANES)))


cdef inline real cover_by_groups(const real* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """The k-th least of the minima of 16 groups. It takes no branch for up to 32 values."""
    cdef real minima[GROUPS]
    cdef vec groups[GROUP_VECTORS]
    cdef vec ranks, least = v_splat(INFINITY)
    cdef Py_ssize_t vector, group, first = 2 * GROUPS
    for vector in range(GROUP_VECTORS):
        groups[vector] = v_min(
            load_or_infinity(values, count, vector * LANES), load_or_infinity(
                values, count, GROUPS + vector * LANES
            )
        )
    while first < count:
        for vector in range(GROUP_VECTORS):
            groups[vector] = v_min(groups[vector], load_or_infinity(values, count, first + vector * LANES))
        first += GROUPS
    for vector in range(GROUP_VECTORS):
        v_store(minima + vector * LANES, groups[vector])
    for vector in range(GROUP_VECTORS):
        if k > 1:
            ranks = v_splat(1 / REAL_EPSILON)
            for group in range(GROUPS):
                ranks = v_tally(ranks, v_splat(minima[group]), groups[vector])
            ranks = v_sub(ranks, v_splat(1 / REAL_EPSILON))
            # Infinite where fewer than k minima are as small.
            groups[vector] = v_max(
                groups[vector], v_mul(v_sub(v_splat(k - <real>0.5), ranks), v_splat(INFINITY))
            )
        least = v_min(least, groups[vector])
    return v_least(least)


cdef inline real cover_by_bisection(real* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t last = vectors_for(count) - 1
    cdef Py_ssize_t vector, covered = count
    cdef vec lows = load_or_infinity(values, count, last * LANES)
    cdef vec highs = v_min(lows, v_sub(v_splat(0), v_vacancy(count - last * LANES)))
    v_store(values + last * LANES, lows)
    for vector in range(last):
        lows = v_min(lows, v_load(values + vector * LANES))
        highs = v_max(highs, v_load(values + vector * LANES))
    cdef real low = v_least(lows), high = v_greatest(highs), middle
    for _ in range(BISECTIONS):
        if <size_t>(covered - k) <= <size_t>k // 16:
            break
        middle = <real>0.5 * low + <real>0.5 * high
        covered = 0
        for vector in range(last + 1):
            covered += count_bits(v_at_most(v_load(values + vector * LANES), v_splat(middle)))
        low = middle if covered < k else low
        high = high if covered < k else middle
    return high


cdef inline real covering_value(real* values, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    """For k <= count. Up to 32 places after the values are read, and may be overwritten."""
    if k <= LARGEST_GROUPED_K:
        return cover_by_groups(values, count, k)
    return cover_by_bisection(values, count, k)
