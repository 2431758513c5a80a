"""The distances of record that are computed one column at a time. kernels/record.pyx has the rest."""

from cpython.exc cimport PyErr_Occurred
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, asin, cos, fabs, floor, frexp, ldexp, pow, sin, sqrt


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


cdef double haversine(const double* a, const double* b) noexcept nogil:
    cdef double north = sin(0.5 * (a[0] - b[0]))
    cdef double east = sin(0.5 * (a[1] - b[1]))
    cdef double half_chord_squared = north * north + cos(a[0]) * cos(b[0]) * east * east
    return 2 * asin(sqrt(min(max(half_chord_squared, 0.0), 1.0)))


cdef double hamming(const Distance* distance, const double* a, const double* b) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t column
    for column in range(distance.n_features):
        total += (a[column] != b[column]) * (1.0 if distance.weights == NULL else distance.weights[column])
    return total / distance.total_weight


cdef int refuse_distance(double value, Py_ssize_t query_number, Py_ssize_t row) except -1 nogil:
    """Raise for a user's distance that is NaN or negative. A row of -1 stands for a box of the tree."""
    with gil:
        if PyErr_Occurred():
            return -1
        other = f"training row {row}" if row >= 0 else "a point between training rows"
        raise ValueError(
            f"The metric returned {'NaN' if value != value else value} for query row {query_number} and "
            f"{other}. A distance must not be NaN or negative."
        )
