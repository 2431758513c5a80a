from libc.float cimport FLT_MAX
from libc.math cimport fabs, pow, sqrt
from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, POWERS, SQUARES, Distance, is_mapped


cdef enum:
    # Rows are bounded this many at a time, at the widest SIMD level. The arrays of rows are padded to it.
    ROW_GROUP = 128


cdef struct Posting:
    int32_t row
    float value


# The rows' points as floats, by column. A common column has a value for every row, and any other has
# postings:
#
#   common    | row 0 | row 1 | row 2 | ... padding           one line for each of `common_columns`
#   postings  | (row, value) (row, value) | (row, value) | ...   one run for each of `columns`, rows ascending
cdef struct Columns:
    double unit  # what points were multiplied by
    const float* norms  # of each row: the sum of its values' p-th powers or, for p = infinity, the largest
    const float* common_lengths  # of each row, in the common columns alone
    const int32_t* columns
    const int32_t* starts
    const Posting* postings
    Py_ssize_t n_columns
    const int32_t* common_columns
    const double* centres  # what was taken off each common column's values, zeros included
    const float* common
    Py_ssize_t common_stride
    Py_ssize_t n_common
    double disjoint_distance  # NaN, or the distance between any two rows that share no column


cdef inline Py_ssize_t find(const int32_t* columns, Py_ssize_t count, int32_t column) noexcept nogil:
    """Its place among these ascending columns, or -1."""
    cdef Py_ssize_t first = 0
    if count == 0:
        return -1
    while count > 1:
        first += (count >> 1) * (columns[first + (count >> 1)] <= column)
        count -= count >> 1
    return first if columns[first] == column else -1


cdef inline const double* point_of_entries(
    const Distance* distance, const double* values, Py_ssize_t count, double* spare
) noexcept nogil:
    if not is_mapped(distance):
        return values
    cdef Distance narrowed = distance[0]
    narrowed.n_features = narrowed.point_width = count
    narrowed.to_point(&narrowed, values, spare)
    return spare


cdef inline double scale_of(const Distance* distance, Py_ssize_t column) noexcept nogil:
    return 1 if distance.scales == NULL else distance.scales[column]


cdef inline double with_term(const Distance* distance, double norm, double value) noexcept nogil:
    if distance.norm == SQUARES:
        return norm + value * value
    if distance.norm == LARGEST:
        return max(norm, fabs(value))
    return norm + (pow(fabs(value), distance.p) if distance.norm == POWERS else fabs(value))


cdef inline double to_length(const Distance* distance, double total) noexcept nogil:
    total = max(total, 0)
    if distance.norm == SQUARES:
        return sqrt(total)
    return min(pow(total, 1 / distance.p), FLT_MAX) if distance.norm == POWERS else total
