# lanes: float64
"""Minkowski distances, and the squared Euclidean one."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, floor, frexp, ldexp, pow, sqrt
from libc.stdint cimport uint8_t

from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, POWERS, SQUARES, Candidates, Coordinates, Distance, Norm, prefetch_candidate,
)
from cknn._search.storage.rows cimport FLOAT32, FLOAT64, UINT8, stored
from cknn.distances._formulas.fold cimport fold, fold_sparse

cdef enum:
    LARGEST_MULTIPLIED_POWER = 8


cdef inline double power(double base, double p) noexcept nogil:
    """Whole and half powers by multiplication, which is fast and keeps ties on whole numbers exact."""
    if p > LARGEST_MULTIPLIED_POWER or 2 * p != floor(2 * p):
        return pow(base, p)
    cdef double product = 1 if p == floor(p) else sqrt(base)
    for _ in range(<int>p):
        product *= base
    return product


cdef inline double root(double total, double p) noexcept nogil:
    if p == 2:
        return sqrt(total)
    cdef double estimate = pow(total, 1 / p)
    # 1 / p is rounded, so that pow gives 3.9999999999999996 as the cube root of 64.
    cdef double short_root = <float>estimate
    if fabs(short_root - estimate) < 1e-14 * estimate and power(short_root, p) == total:
        return short_root
    return estimate


cdef double plain_minkowski(const Distance* distance, const double* a, const double* b) noexcept nogil:
    cdef double total = 0, term
    cdef Py_ssize_t column
    if distance.p == INFINITY:
        return rescaled_minkowski(distance, a, b)
    for column in range(distance.n_features):
        term = power(fabs(a[column] - b[column]), distance.p)
        total += term if distance.weights == NULL else distance.weights[column] * term
    if distance.least_safe_sum <= total <= DBL_MAX:
        return root(total, distance.p)
    return rescaled_minkowski(distance, a, b)


cdef inline double scaled_gap(
    const Distance* distance, const double* a, const double* b, Py_ssize_t column
) noexcept nogil:
    cdef double gap = fabs(a[column] - b[column])
    if distance.scales == NULL or gap == 0:
        return gap
    if gap == INFINITY:
        return 2 * (distance.scales[column] * fabs(0.5 * a[column] - 0.5 * b[column]))
    return distance.scales[column] * gap


cdef double rescaled_minkowski(const Distance* distance, const double* a, const double* b) noexcept nogil:
    """For sums of powers that leave the range of a double: the same, in units of the largest gap."""
    cdef double unit = 0, total = 0
    cdef Py_ssize_t column
    cdef int exponent
    for column in range(distance.n_features):
        unit = max(unit, scaled_gap(distance, a, b, column))
    if unit == 0 or unit == INFINITY or distance.p == INFINITY:
        return unit
    if distance.p <= LARGEST_MULTIPLIED_POWER:
        # Dividing by a power of two rounds nothing, so ties stay ties.
        frexp(unit, &exponent)
        unit = ldexp(0.5, exponent)
    for column in range(distance.n_features):
        total += power(scaled_gap(distance, a, b, column) / unit, distance.p)
    return unit * root(total, distance.p)


cdef inline bint is_safe_sum(const Distance* distance, double total) noexcept nogil:
    return (distance.least_safe_sum <= total) & (total <= DBL_MAX)


cdef inline double summed(
    Norm norm, const Distance* distance, const double* a, const double* b
) noexcept nogil:
    """The Minkowski distance for p of 1 or 2, or -1 where the plain sum cannot be trusted."""
    cdef double total = fold(norm, a, b, 1, distance.weights, distance.n_features)
    if norm != SQUARES and distance.weights == NULL:
        return total
    if not is_safe_sum(distance, total):
        return 0 if total == 0 and fold(LARGEST, a, b, 1, NULL, distance.n_features) == 0 else -1
    return sqrt(total) if norm == SQUARES and not is_squared(distance) else total


cdef inline bint is_squared(const Distance* distance) noexcept nogil:
    return distance.to_radius != NULL


cdef double exact(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef double length
    if distance.norm == SQUARES:
        length = summed(SQUARES, distance, query.values, row)
    elif distance.norm == ABSOLUTES:
        length = summed(ABSOLUTES, distance, query.values, row)
    else:
        length = plain_minkowski(distance, query.values, row)
    if length >= 0:
        return length
    length = rescaled_minkowski(distance, query.values, row)
    return length * length if is_squared(distance) else length


cdef inline void take_roots(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t item
    for item in range(count):
        values[item] = sqrt(values[item])


cdef inline bint sum_rows(
    Norm norm, const Distance* distance, const double* point, Candidates batch, const stored* first,
    Py_ssize_t step, Py_ssize_t width,
) noexcept nogil:
    """Whether every plain sum can be trusted."""
    cdef Py_ssize_t item, row_stride = batch.rows.row_stride
    cdef const stored* row
    cdef double total
    cdef bint trusted = True
    for item in range(batch.count):
        if step == 1:
            prefetch_candidate(&batch, item)
        row = <const stored*>(<const char*>first + batch.places[item] * row_stride)
        total = batch.distances[item] = fold(norm, point, row, step, NULL, width)
        if norm == SQUARES and not is_safe_sum(distance, total):
            trusted &= fold(LARGEST, point, row, step, NULL, width) == 0
    if norm == SQUARES and not is_squared(distance):
        take_roots(batch.distances, batch.count)
    return trusted


cdef inline bint sum_by_norm(
    const Distance* distance, const double* point, const Candidates* batch, const stored* first,
    Py_ssize_t step,
) noexcept nogil:
    cdef Py_ssize_t width = distance.n_features
    if distance.norm == SQUARES:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, width)
    if distance.norm == ABSOLUTES:
        return sum_rows(ABSOLUTES, distance, point, batch[0], first, step, width)
    return sum_rows(LARGEST, distance, point, batch[0], first, step, width)


cdef inline bint sum_in_place(
    const Distance* distance, const double* point, const Candidates* batch, const stored* first
) noexcept nogil:
    """Unweighted distances for p of 1, 2 or infinity, with constants for the compiler to unroll by."""
    cdef Py_ssize_t step = batch.rows.column_stride // <Py_ssize_t>sizeof(stored)
    if step == 1:
        return sum_by_norm(distance, point, batch, first, 1)
    if distance.norm == SQUARES and distance.n_features == 2:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, 2)
    if distance.norm == SQUARES and distance.n_features == 3:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, 3)
    return sum_by_norm(distance, point, batch, first, step)


cdef bint exact_many(
    const Distance* distance, const Coordinates* query, const Candidates* batch
) noexcept nogil:
    """Straight from the stored rows."""
    cdef const double* point = query.values
    if batch.rows.type.code == FLOAT64:
        return sum_in_place(distance, point, batch, <const double*>batch.rows.data)
    if batch.rows.type.code == FLOAT32:
        return sum_in_place(distance, point, batch, <const float*>batch.rows.data)
    if batch.rows.type.code == UINT8:
        return sum_in_place(distance, point, batch, <const uint8_t*>batch.rows.data)
    return False


cdef bint exact_sparse(
    const Distance* distance, const Coordinates* query, const Coordinates* row, double* out
) noexcept nogil:
    if distance.norm == ABSOLUTES:
        out[0] = fold_sparse(ABSOLUTES, query, 1, row, 1, distance.n_features)
        return True
    cdef double total = fold_sparse(SQUARES, query, 1, row, 1, distance.n_features)
    out[0] = total if is_squared(distance) else sqrt(total)
    return is_safe_sum(distance, total)


cdef double root_of_square(const Distance* _distance, double square) noexcept nogil:
    return sqrt(square + 1e-300)  # A square of 0 may have underflowed.


def minkowski(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact = exact
    if distance.norm != POWERS and distance.weights == NULL:
        distance.exact_many = exact_many
        if distance.norm != LARGEST:
            distance.exact_sparse = exact_sparse


def sqeuclidean(size_t address):
    minkowski(address)
    (<Distance*>address).to_radius = root_of_square
