"""A row as one integer, whose rising order is that of falling score.

    | 63 bits: the score's magnitude, inverted if it is not negative | 1 bit: is the row positive? |

The sign does not fit, so negative scores are kept apart, after the others.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef struct PlainRow:
    uint64_t key

cdef struct WeightedRow:
    uint64_t key
    double weight

ctypedef fused row_t:
    PlainRow
    WeightedRow


cdef inline uint64_t bits_of(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # turns -0.0 into 0.0
    memcpy(&bits, &value, 8)
    return bits


cdef inline uint64_t order_of(uint64_t bits) noexcept nogil:
    """From a score's bits, an integer that rises as the score falls. Its top bit is the score's sign."""
    return bits ^ ((bits >> 63) - 1) >> 1


cdef inline uint64_t key_of(uint64_t order, bint is_positive) noexcept nogil:
    return order << 1 | is_positive


cdef inline double score_of(uint64_t key, bint is_negative) noexcept nogil:
    cdef uint64_t bits = key >> 1 | <uint64_t>1 << 63
    cdef double score
    if not is_negative:
        bits = ~bits
    memcpy(&score, &bits, 8)
    return score


cdef inline bint scores_differ(uint64_t key, uint64_t other) noexcept nogil:
    return (key ^ other) > 1
