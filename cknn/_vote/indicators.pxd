"""The votes on many two-class outputs at once. Each gets the very sums that it would get alone."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cknn._search.distance.distance cimport prefetch
from cknn._vote.any_dtype cimport copy_item
from cknn._vote.running_sums cimport Sums

cdef enum:
    MOST_PLAIN_VOTES = 255  # that a byte can count
    MOST_FETCHED_BYTES = 1024


cdef inline void fetch(const void *start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((min(size, <Py_ssize_t>MOST_FETCHED_BYTES) + 63) >> 6):
        prefetch(<const char *>start + 64 * line)
    prefetch(<const char *>start + size - 1)


cdef inline void add_indicators(Sums *sums, const uint8_t *codes, double vote) noexcept nogil:
    cdef Py_ssize_t i, count = sums.n_sides // 2
    cdef double *sides = sums.sides
    sums.total += vote
    for i in range(count):
        sides[2 * i + codes[i]] += vote


cdef inline uint8_t *start_plain_indicators(Sums *sums) noexcept nogil:
    """A count of each output's votes for its second class."""
    return <uint8_t *>memset(sums.counts, 0, sums.n_sides // 2)


cdef inline void add_plain_indicators(uint8_t *counts, const uint8_t *codes, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        counts[i] += codes[i]


cdef inline void counts_to_sides(Sums *sums, const uint8_t *counts, int n_votes) noexcept nogil:
    cdef Py_ssize_t i, count = sums.n_sides // 2
    cdef double *sides = sums.sides
    for i in range(count):
        sides[2 * i] = n_votes - counts[i]
        sides[2 * i + 1] = counts[i]


cdef inline void counts_to_winners(uint8_t *counts, Py_ssize_t count, uint8_t n_votes) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint8_t half = n_votes // 2
    for i in range(count):
        counts[i] = counts[i] > half


cdef inline const uint8_t *sides_to_winners(Sums *sums) noexcept nogil:
    cdef Py_ssize_t i, count = sums.n_sides // 2
    cdef uint8_t *winners = <uint8_t *>sums.counts
    cdef const double *sides = sums.sides
    for i in range(count):
        winners[i] = sides[2 * i + 1] > sides[2 * i]
    return winners


cdef inline void write_winners(
    char *out, const uint8_t *winners, Py_ssize_t count, const char *labels, Py_ssize_t label_size
) noexcept nogil:
    cdef Py_ssize_t i
    if label_size == sizeof(uint64_t):
        for i in range(count):
            memcpy(out + 8 * i, labels + 8 * (2 * i + winners[i]), 8)
    else:
        for i in range(count):
            copy_item(out, i, labels, 2 * i + winners[i], label_size)


cdef inline void write_side_shares(const Sums *sums, double *shares) noexcept nogil:
    cdef Py_ssize_t i, count = sums.n_sides // 2
    cdef const double *sides = sums.sides
    cdef double total
    for i in range(count):
        total = sides[2 * i] + sides[2 * i + 1]
        shares[2 * i] = sides[2 * i] / total
        shares[2 * i + 1] = sides[2 * i + 1] / total
