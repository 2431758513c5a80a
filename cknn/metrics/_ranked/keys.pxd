"""A row as one integer, whose rising order is that of falling score.

    | 63 bits: the score's magnitude, inverted if it is not negative | 1 bit: is the row positive? |

The sign does not fit, so negative scores are sorted apart, after the others. A weight does not fit
either: the row's number borrows the score's lowest bits for the sort, and then fetches both.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline uint64_t bits_of(double score) noexcept nogil:
    cdef uint64_t bits
    score += 0.0  # turns -0.0 into 0.0
    memcpy(&bits, &score, 8)
    return bits


cdef inline uint64_t key_of(uint64_t bits) noexcept nogil:
    """The key of a row that is not positive, from the bits of its score."""
    return (bits ^ ((bits >> 63) - 1)) << 1


cdef inline double score_of(uint64_t key, bint is_negative) noexcept nogil:
    cdef uint64_t bits = key >> 1 | <uint64_t>1 << 63
    cdef double score
    if not is_negative:
        bits = ~bits
    memcpy(&score, &bits, 8)
    return score


cdef inline bint scores_differ(uint64_t key, uint64_t other) noexcept nogil:
    return (key ^ other) > 1


cdef inline uint64_t with_row(uint64_t key, uint64_t row, uint64_t borrowed) noexcept nogil:
    """`borrowed` masks the low bits that hold the row's number and its class."""
    return key & (~borrowed | 1) | row << 1


cdef inline uint64_t row_of(uint64_t key, uint64_t borrowed) noexcept nogil:
    return (key & borrowed) >> 1
