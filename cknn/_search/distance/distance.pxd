# All that a search knows of a distance. Its module in cknn/distances/_builtin fills in the functions.
from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t

from cknn._search.storage.rows cimport Matrix


cdef extern from "cpu.h":
    void prefetch(const void* address) nogil


cdef enum:
    PREFETCHED_BYTES = 1024
    FIRST_LINES = 4
    STRANDS = 8  # a formula adds column j to its sum j % STRANDS, or all of them to one


# Filters know a distance only as a norm of the difference between two points. A row's point is the row
# itself, or its image under the distance's map.
cdef enum Norm:
    SQUARES
    ABSOLUTES
    LARGEST
    POWERS
    MISMATCHES
    NO_NORM


cdef struct Coordinates:
    # A query as a distance reads it.
    double* values
    double* point
    const int32_t* columns  # of a sparse query's values
    Py_ssize_t n_entries
    double size  # left by `to_query_point` for `to_query_radius`


cdef struct Candidates:
    # Some stored rows to measure.
    const Matrix* rows
    const Py_ssize_t* places  # in `rows`
    const Py_ssize_t* numbers  # among all the training rows
    Py_ssize_t count
    Py_ssize_t lead  # how many rows ahead to fetch, if any
    double* distances


ctypedef double (*PairFunction)(const double* a, const double* b, Py_ssize_t n, void* data) noexcept nogil


cdef struct Distance:
    Py_ssize_t n_features
    # The values that a row or a query may hold.
    double lowest_value
    const double* largest_sizes  # for each column, or NULL for any finite size
    bint allows_nan

    # The distance of record: `exact`, or a user's C function. `spare` has room for one point.
    double (*exact)(
        const Distance*, const Coordinates* query, const double* row, double* spare
    ) noexcept nogil
    PairFunction callback
    void* data
    const double* parameters  # the formula's own
    # An optional short cut to the same numbers, which may decline by returning False.
    bint (*exact_many)(const Distance*, const Coordinates* query, const Candidates*) noexcept nogil
    # And one for a sparse query and row.
    bint (*exact_sparse)(
        const Distance*, const Coordinates* query, const Coordinates* row, double* out
    ) noexcept nogil

    # How filters may bound it. A map gives points of length 1 at most, to within `point_error`, unless
    # `to_query_radius` allows for rounding longer ones.
    Norm norm
    double p
    const double* weights  # NULL when unweighted
    const double* scales  # what the weights multiply a difference by, before the power
    double total_weight
    double least_safe_sum  # a smaller sum of powers may have lost a term to underflow
    Py_ssize_t point_width
    double point_error
    void (*to_point)(const Distance*, const double* row, double* point) noexcept nogil
    # No two points are further apart than this, if their rows are within the given distance. NULL: the same.
    double (*to_radius)(const Distance*, double distance) noexcept nogil
    # Optionally, queries have a map of their own, and a radius that depends on the query.
    void (*to_query_point)(const Distance*, Coordinates* query) noexcept nogil
    double (*to_query_radius)(const Distance*, const Coordinates* query, double distance) noexcept nogil
    const double* calibration  # what fits the filters to one segment's rows, or NULL
    const void* panel_formula  # for a distance with no norm: see float_scan/formula.pxd
    # Its formula for rows of 0 and 1, from how many columns are set in which of the two.
    double (*of_counts)(double both, double only_query, double only_row, double neither) noexcept nogil


cdef inline bint is_mapped(const Distance* distance) noexcept nogil:
    return distance.to_point != NULL


cdef inline double radius_of(const Distance* distance, double length) noexcept nogil:
    return length if distance.to_radius == NULL else distance.to_radius(distance, length)


cdef inline void map_query(const Distance* distance, Coordinates* query) noexcept nogil:
    if distance.to_query_point != NULL:
        distance.to_query_point(distance, query)
    elif is_mapped(distance):
        distance.to_point(distance, query.values, query.point)


cdef inline bint are_finite(const double* values, Py_ssize_t count) noexcept nogil:
    """Only a full exponent carries into the sign. Unlike comparisons, this vectorises on any CPU."""
    cdef uint64_t carries = 0
    cdef Py_ssize_t item
    for item in range(count):
        carries |= ((<const uint64_t*>values)[item] & 0x7ff0000000000000ULL) + (1ULL << 52)
    return not carries >> 63


cdef inline bint is_allowed(const Distance* distance, const double* row) noexcept nogil:
    cdef double lowest = distance.lowest_value
    cdef Py_ssize_t column, n_allowed = 0, width = distance.n_features
    if lowest == -DBL_MAX and distance.largest_sizes == NULL and are_finite(row, width):
        return True
    for column in range(width):
        n_allowed += (row[column] >= lowest) & (row[column] <= DBL_MAX)
    if distance.allows_nan:
        for column in range(width):
            n_allowed += row[column] != row[column]
    if distance.largest_sizes != NULL:
        for column in range(width):
            n_allowed -= fabs(row[column]) > distance.largest_sizes[column]
    return n_allowed == width


cdef inline void prefetch_row(const Matrix* rows, Py_ssize_t place) noexcept nogil:
    cdef const char* row = rows.data + place * rows.row_stride
    cdef Py_ssize_t line, size = min(rows.row_stride, <Py_ssize_t>PREFETCHED_BYTES)
    for line in range((size + 63) >> 6):
        prefetch(row + 64 * line)
    prefetch(row + size - 1)


cdef inline void prefetch_any_row(const Matrix* rows, Py_ssize_t place) noexcept nogil:
    """The start of a row, whatever the strides."""
    cdef const char* row = rows.data + place * rows.row_stride
    cdef Py_ssize_t line, step = max(rows.column_stride, 64), last = (rows.n_columns - 1) * rows.column_stride
    for line in range(FIRST_LINES):
        if line * step >= last:
            break
        prefetch(row + line * step)
    prefetch(row + last)


cdef inline void prefetch_candidate(const Candidates* candidates, Py_ssize_t item) noexcept nogil:
    if candidates.lead and item + candidates.lead < candidates.count:
        prefetch_row(candidates.rows, candidates.places[item + candidates.lead])
