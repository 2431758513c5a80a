# The operations of simd.h. `real` is float or double, as the module was compiled.
from libc.stdint cimport int32_t, uint8_t


cdef extern from "simd.h" nogil:
    # Declared narrow, so that Cython makes double of any mix with a double.
    ctypedef float real
    ctypedef int lane_int  # as wide as real
    ctypedef struct vec:  # LANES reals
        pass
    ctypedef struct ivec:  # for float lanes only: in each lane, four bytes or their running sum
        pass

    enum:
        LANES
        LANES_LOG2  # for constant expressions, where Cython would pass // on to C as a comment
        ALL_LANES
        EXPONENT_BIAS
        TILE_QUERIES  # the register tile of the byte scan
        TILE_VECTORS
        QUERY_CODE_LIMIT  # the largest query code that b_dot takes; if under 127, the largest mean of a pair
        SHORT_SUMS  # whether b_dot keeps two 16-bit sums in a lane, and not one of 32 bits
        SPAN_GROUPS  # how many calls of b_dot a sum can take
        ROW_BIAS  # what b_dot needs added to each row code
    const real REAL_MAX, REAL_MIN, REAL_EPSILON

    void prefetch(const void* address)
    int count_bits(unsigned mask)  # of a mask of LANES bits
    int lowest_bit(unsigned mask)

    vec v_load(const real* source)
    vec v_load_floats(const float* source)  # for double lanes only
    vec v_load_bytes(const uint8_t* source)
    void v_store(real* target, vec a)
    void v_store_bytes(uint8_t* target, vec a)  # for float lanes only: whole numbers, modulo 256
    void v_store_first(real* target, vec a, int count)
    vec v_splat(real value)
    vec v_numbers(lane_int first)  # the bit patterns of first, first + 1, ...
    vec v_vacancy(Py_ssize_t count)  # -inf in the first `count` lanes and +inf after, for |count| <= 16
    vec v_add(vec a, vec b)
    vec v_sub(vec a, vec b)
    vec v_mul(vec a, vec b)
    vec v_div(vec a, vec b)
    vec v_fma(vec a, vec b, vec c)  # a * b + c, rounded once or twice: for bounds only
    vec v_min(vec a, vec b)
    vec v_max(vec a, vec b)  # b if a is NaN, as memory past the end of a list may be
    vec v_min_positive(vec a, vec b)  # for float lanes that are not negative or NaN, which is quicker
    vec v_max_positive(vec a, vec b)
    vec v_abs(vec a)
    vec v_sqrt(vec a)
    vec v_and(vec a, vec b)
    vec v_or(vec a, vec b)
    vec v_xor(vec a, vec b)
    vec v_shift_down(vec a)  # the bits, by the width of the mantissa
    vec v_shift_up(vec a)
    unsigned v_at_most(vec a, vec b)  # one bit a lane
    vec v_tally(vec counts, vec a, vec b)  # adds 1 where a <= b, to counts that start at 1 / REAL_EPSILON
    vec v_compress(vec a, unsigned mask)  # the chosen lanes first, in order
    real v_least(vec a)
    real v_greatest(vec a)
    real v_total(vec a)

    ivec b_load(const void* source)
    ivec b_splat(int32_t word)
    ivec b_min(ivec a, ivec b)  # of unsigned bytes, as are the next two
    ivec b_max(ivec a, ivec b)
    ivec b_gap(ivec a, ivec b)
    ivec b_dot(ivec sums, ivec rows, ivec query)  # adds each lane's four products
    ivec b_accumulate(ivec sums, ivec a)  # adds each lane's four bytes
    ivec b_largest(ivec a)  # each lane's largest byte
    ivec b_widen(ivec sums)  # each lane's sum as one 32-bit number, which the next two take
    ivec b_add(ivec a, ivec b)
    vec b_to_real(ivec a)
    int32_t b_first_sum(int32_t low, int32_t high)  # a lane to start from, given a sum for each pair of bytes
    vec v_pool(vec a)  # of consecutive columns: in each lane, the total of those that share its 16-bit sum


cdef inline Py_ssize_t vectors_for(Py_ssize_t count) noexcept nogil:
    return <size_t>(count + LANES - 1) // LANES


cdef inline unsigned first_lanes(Py_ssize_t count) noexcept nogil:
    """The mask of the first `count` lanes, for any count."""
    return (1u << min(max(count, 0), <Py_ssize_t>LANES)) - 1


cdef inline vec v_round(vec a) noexcept nogil:
    """The nearest whole numbers, for values of up to a few million."""
    cdef vec no_fraction_bits = v_splat(1.5 / REAL_EPSILON)
    return v_sub(v_add(a, no_fraction_bits), no_fraction_bits)


cdef union Bits:
    # For float lanes only, as is the next.
    real value
    int32_t word


cdef inline vec with_bits(int32_t word) noexcept nogil:
    cdef Bits bits
    bits.word = word
    return v_splat(bits.value)
