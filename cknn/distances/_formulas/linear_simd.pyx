# lanes: float64
"""The Mahalanobis distance and the inner product, which are Euclidean after a map that suits a segment."""

from libc.float cimport DBL_MAX, FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt

from cknn._search.distance.distance cimport SQUARES, Coordinates, Distance
from cknn._search.simd.simd cimport LANES, LANES_LOG2, real, v_add, v_load, v_mul, v_splat, v_store, vec
from cknn.distances._formulas.terms cimport PRODUCTS, add_terms

cdef enum:
    # Coordinates are found this many at a time, and the root's rows are padded to it.
    BLOCK = 16
    BLOCK_VECTORS = BLOCK >> LANES_LOG2


cdef inline void multiply_gaps(
    const Distance* distance, const double* a, const double* b, double scale, double* out
) noexcept nogil:
    """(a - b) times the root, a lower triangle. Each sum takes its terms in order, whatever the lanes."""
    cdef vec sums[BLOCK_VECTORS]
    cdef real ends[BLOCK]
    cdef Py_ssize_t column, vector, first = 0, width = distance.n_features
    cdef Py_ssize_t stride = (width + BLOCK - 1) & -BLOCK
    cdef const real* factors
    cdef vec gap
    while first < width:
        for vector in range(BLOCK_VECTORS):
            sums[vector] = v_splat(0)
        for column in range(first, width):
            gap = v_splat(a[column] * scale - b[column] * scale)
            factors = <const real*>distance.parameters + column * stride + first
            for vector in range(BLOCK_VECTORS):
                sums[vector] = v_add(sums[vector], v_mul(gap, v_load(factors + vector * LANES)))
        for vector in range(BLOCK_VECTORS):
            v_store(ends + vector * LANES, sums[vector])
        for column in range(min(width - first, <Py_ssize_t>BLOCK)):
            out[first + column] = ends[column]
        first += BLOCK


cdef inline double squares_of(const Distance* distance, const double* point, double scale) noexcept nogil:
    return add_terms(PRODUCTS, distance, point, point, scale).top


cdef double exact_mahalanobis(
    const Distance* distance, const Coordinates* query, const double* row, double* spare
) noexcept nogil:
    multiply_gaps(distance, query.values, row, 1, spare)
    cdef double squares = squares_of(distance, spare, 1)
    if squares < distance.least_safe_sum:
        return sqrt(squares_of(distance, spare, 2.0**600)) * 2.0**-600
    if squares <= DBL_MAX:
        return sqrt(squares)
    multiply_gaps(distance, query.values, row, 2.0**-600, spare)
    return sqrt(squares_of(distance, spare, 1)) * 2.0**600


# The calibration is a centre; for each column, how far rounding can move a point for each unit that its row
# is off centre; the points' unit; and how far rounding can have moved any row's point. Each of these errors
# is doubled, to cover the distance of record too.


cdef void whiten(const Distance* distance, const double* row, double* point) noexcept nogil:
    """Clamping moves no two points apart. Whatever overflowed has an infinite error."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef double value, unit = distance.calibration[2 * width]
    multiply_gaps(distance, row, distance.calibration, 1, point)
    for column in range(width):
        value = point[column] * unit
        value = value if value < 1e15 else 1e15
        point[column] = value if value > -1e15 else -1e15


cdef void whiten_query(const Distance* distance, Coordinates* query) noexcept nogil:
    """Its size is whatever rounding the filters do not allow for themselves."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef const double* centre = distance.calibration
    cdef double error = 0, length
    whiten(distance, query.values, query.point)
    for column in range(width):
        error += fabs(query.values[column] - centre[column]) * centre[width + column]
    error = centre[2 * width + 1] + error * centre[2 * width]
    length = sqrt(squares_of(distance, query.point, 1))
    if not (error < 1 and length < 1e15):
        query.size = INFINITY
    else:
        query.size = error if error > distance.point_error else 0
        query.size += FLT_EPSILON * length if length > 1 else 0


cdef double to_whitened_radius(const Distance* distance, double length) noexcept nogil:
    return length * distance.calibration[2 * distance.n_features]


cdef double to_whitened_query_radius(
    const Distance* distance, const Coordinates* query, double length
) noexcept nogil:
    """A wanted row's point is no longer than the query's plus the radius, which bounds its rounding."""
    cdef double radius = to_whitened_radius(distance, length)
    return (radius * (1 + <double>FLT_EPSILON) if radius > 1 else radius) + query.size


cdef double exact_inner_product(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef double product = add_terms(PRODUCTS, distance, query.values, row, 1).top
    if not fabs(product) <= DBL_MAX:
        product = add_terms(PRODUCTS, distance, query.values, row, 2.0**-540).top * 2.0**540 * 2.0**540
    return 0 - min(product, DBL_MAX)


# With M no less than any row's length, the point of a row x is (x / M, sqrt(1 - |x / M|^2)), and that of a
# query q is (q / |q|, 0). Both have length 1, so their squared distance is 2 - 2 q.x / (M |q|). Rounding adds
# less than the square of `point_error` to that. The calibration is 1 / M, or 0 if M is out of range.
# The last coordinate is spread evenly over a few, as one so large would make every byte code coarse.


cdef void lift(const Distance* distance, const double* row, double* point) noexcept nogil:
    cdef Py_ssize_t column, width = distance.n_features
    cdef double per_length = distance.calibration[0]
    for column in range(width):
        point[column] = row[column] * per_length
    cdef double height = sqrt(max(1 - squares_of(distance, point, 1), 0) / (distance.point_width - width))
    for column in range(width, distance.point_width):
        point[column] = height


cdef void lift_query(const Distance* distance, Coordinates* query) noexcept nogil:
    """Its size is 1 / (M |q|), or 0 if that is out of range."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef double squares = squares_of(distance, query.values, 1)
    cdef double per_length = 1 / sqrt(squares) if 1e-280 < squares < 1e280 else 0
    for column in range(width):
        query.point[column] = query.values[column] * per_length
    for column in range(width, distance.point_width):
        query.point[column] = 0
    query.size = per_length * distance.calibration[0]


cdef double to_lifted_query_radius(
    const Distance* _distance, const Coordinates* query, double length
) noexcept nogil:
    return sqrt(max(2 + 2 * length * query.size, 0)) if query.size else INFINITY


cdef double to_lifted_radius(const Distance* distance, double length) noexcept nogil:
    """For estimates of cost alone, which take a query to be as long as the longest row."""
    return sqrt(max(2 + 2 * length * distance.calibration[0] * distance.calibration[0], 0))


def mahalanobis(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact = exact_mahalanobis
    if distance.calibration != NULL:
        distance.norm, distance.to_point, distance.to_query_point = SQUARES, whiten, whiten_query
        distance.to_radius, distance.to_query_radius = to_whitened_radius, to_whitened_query_radius


def inner_product(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact = exact_inner_product
    if distance.calibration != NULL:
        distance.norm, distance.to_point, distance.to_query_point = SQUARES, lift, lift_query
        distance.to_radius, distance.to_query_radius = to_lifted_radius, to_lifted_query_radius
