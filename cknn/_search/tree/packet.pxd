# A packet: one query to each lane, with the least keys that each has met.
#
# A key is the reduced distance to a point (for squares, without the root), in floats. A coordinate is
# (value - origin) * scale, worked out in doubles and only then rounded. The first query is the origin.
#
# Why a point's key is at most `widen` of its true reduced distance, d or d^2:
# - Rounding moves the query q by epsilon |q| at most, and the point by epsilon (|q| + d). With the error
#   of a map, the gaps then have a length of at most d (1 + epsilon) + slack.
# - For any h > 0, (d + slack)^2 <= d^2 (1 + h) + slack^2 (1 + 1 / h). Here h is 2^-14.
# - The sum and the distance of record each err by under 2^-18 of themselves, and underflow by less than
#   LEAST_KEY, at which every sum starts. STRETCH covers those errors and h, and the floor covers the rest.
# Rounding is monotone, so the same sum over the gaps to a box is at most the key of any point in it.
from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport ABSOLUTES, SQUARES, Norm
from cknn._search.simd.simd cimport (
    LANES, REAL_EPSILON, REAL_MAX, Bits, real, v_abs, v_add, v_and, v_fma, v_greatest, v_least, v_load,
    v_max_positive, v_min, v_min_positive, v_mul, v_or, v_splat, v_sqrt, v_store, v_sub, vec, with_bits,
)

cdef enum:
    WIDEST = 5  # in more columns, neighbouring queries share too few of their leaves
    MOST_RANKS = 68
    # In the ranks, a key's lowest bits give way to the number of its entry.
    MOST_ENTRIES = 1 << 10
    MERGED = 4  # ranks come in blocks of this many, and take as many entries at a time


cdef extern from *:
    const real LEAST_KEY "1e-30f"
    const real LARGEST_LIMIT "1e36f"
    const real STRETCH "(1 + 1.0f / 8192)"


cdef struct Packet:
    real queries[WIDEST][LANES]
    real floors[LANES]
    real limits[LANES]  # a point becomes an entry if its key is within any lane's limit
    real ranks[MOST_RANKS][LANES]  # each lane's least keys, in order
    real keys[MOST_ENTRIES + MERGED][LANES]  # of each entry
    int32_t positions[MOST_ENTRIES + 1]
    real lows[WIDEST]  # a box around all that is within the limits
    real highs[WIDEST]
    double origin[WIDEST]
    double scales[WIDEST]
    Py_ssize_t n_entries
    Py_ssize_t n_ranked
    Py_ssize_t wanted
    Py_ssize_t n_ranks  # more than `wanted`, to show whether further keys are within the limit


cdef inline Py_ssize_t ranked_position(const Packet* packet, Py_ssize_t rank, Py_ssize_t lane) noexcept nogil:
    cdef Bits bits
    bits.value = packet.ranks[rank][lane]
    return packet.positions[bits.word & (MOST_ENTRIES - 1)]


cdef inline vec add_gap(Norm norm, vec total, vec gap) noexcept nogil:
    if norm == SQUARES:
        return v_fma(gap, gap, total)
    return v_add(total, v_abs(gap)) if norm == ABSOLUTES else v_max_positive(total, v_abs(gap))


cdef inline void set_floors(Norm norm, Packet* packet, vec query_sizes, real map_error) noexcept nogil:
    cdef vec slack = v_fma(query_sizes, v_splat(2 * REAL_EPSILON), v_splat(map_error))
    if norm == SQUARES:
        slack = v_mul(v_mul(slack, slack), v_splat(1 << 14))
    v_store(packet.floors, v_fma(slack, v_splat(2), v_splat(4 * LEAST_KEY)))


cdef inline vec widen(const Packet* packet, vec reduced) noexcept nogil:
    return v_fma(reduced, v_splat(STRETCH), v_load(packet.floors))


cdef inline void lower_limits(Packet* packet, vec limits) noexcept nogil:
    """A limit's lowest bits are set, so that a key is within it or not whatever its entry's number."""
    limits = v_or(v_min(limits, v_splat(LARGEST_LIMIT)), with_bits(MOST_ENTRIES - 1))
    v_store(packet.limits, v_min(limits, v_load(packet.limits)))


cdef inline void guess_limits(Packet* packet, vec kth_keys) noexcept nogil:
    """The distance is within about one widening of its key. That of a tied point's key is another."""
    lower_limits(packet, widen(packet, widen(packet, v_or(kth_keys, with_bits(MOST_ENTRIES - 1)))))


cdef inline void find_reach(Norm norm, Py_ssize_t width, Packet* packet) noexcept nogil:
    """Outside this box one gap alone is beyond each lane's limit: it allows for rounding its own edges."""
    cdef vec queries, reach, radii = v_load(packet.limits)
    cdef Py_ssize_t column
    radii = v_mul(v_sqrt(radii) if norm == SQUARES else radii, v_splat(STRETCH))
    for column in range(width):
        queries = v_load(packet.queries[column])
        reach = v_fma(v_abs(queries), v_splat(2 * REAL_EPSILON), radii)
        packet.lows[column] = v_least(v_sub(queries, reach))
        packet.highs[column] = v_greatest(v_add(queries, reach))


cdef inline void order_pair(vec* keys, int first, int second) noexcept nogil:
    cdef vec least = v_min_positive(keys[first], keys[second])
    keys[second] = v_max_positive(keys[first], keys[second])
    keys[first] = least


cdef inline vec numbered_keys(const Packet* packet, Py_ssize_t entry) noexcept nogil:
    cdef vec finite = v_min_positive(v_load(packet.keys[entry]), v_splat(REAL_MAX))
    return v_or(v_and(finite, with_bits(-MOST_ENTRIES)), with_bits(entry))


cdef inline void rank_entries(Packet* packet) noexcept nogil:
    """Merge the new entries into the ranks by Batcher's networks, and lower the limits."""
    cdef vec keys[2 * MERGED]
    cdef Py_ssize_t item, rank, entry = packet.n_ranked, stop = packet.n_entries, n_ranks = packet.n_ranks
    for item in range(MERGED - 1):
        v_store(packet.keys[stop + item], v_splat(REAL_MAX))
    while entry < stop:
        for item in range(MERGED):
            keys[MERGED + item] = numbered_keys(packet, entry + item)
        order_pair(keys, 4, 5)
        order_pair(keys, 6, 7)
        order_pair(keys, 4, 6)
        order_pair(keys, 5, 7)
        order_pair(keys, 5, 6)
        rank = 0
        while rank < n_ranks:
            for item in range(MERGED):
                keys[item] = v_load(packet.ranks[rank + item])
                order_pair(keys, item, MERGED + item)
            order_pair(keys, 2, 4)
            order_pair(keys, 3, 5)
            order_pair(keys, 1, 2)
            order_pair(keys, 3, 4)
            order_pair(keys, 5, 6)
            for item in range(MERGED):
                v_store(packet.ranks[rank + item], keys[item])
            rank += MERGED
        entry += MERGED
    packet.n_ranked = stop
    guess_limits(packet, v_load(packet.ranks[packet.wanted - 1]))
