# lanes: float64
"""Cosine, whose points are the rows divided by their lengths, and correlation, which centres them first."""

from libc.float cimport DBL_MAX
from libc.math cimport fabs, sqrt

from cknn._search.distance.distance cimport SQUARES, Coordinates, Distance
from cknn._search.results.ties cimport is_zero
from cknn.distances._formulas.fold cimport fold, fold_sparse
from cknn.distances._formulas.terms cimport VALUES, add_terms


cdef void to_unit_vector(const Distance* distance, const double* row, double* point) noexcept nogil:
    """A row of zeros stays as it is."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef double divisor, squares = fold(SQUARES, NULL, row, 1, NULL, width)
    if not distance.least_safe_sum <= squares <= DBL_MAX:
        divisor = 2.0**600 if squares > 1 else 2.0**-600
        for column in range(width):
            point[column] = row[column] / divisor
        row = point
        squares = fold(SQUARES, NULL, row, 1, NULL, width)
    divisor = sqrt(squares) if squares else 1
    for column in range(width):
        point[column] = row[column] / divisor


cdef inline bint are_disjoint(const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        if a[column] != 0 and b[column] != 0:
            return False
    return True


cdef double exact(
    const Distance* distance, const Coordinates* query, const double* row, double* spare
) noexcept nogil:
    """1 - cos is half the squared chord, which is accurate near 0 where the dot product cancels."""
    if is_zero(query.point, distance.n_features) or is_zero(row, distance.n_features):
        return 1
    to_unit_vector(distance, row, spare)
    cdef double length = min(0.5 * fold(SQUARES, query.point, spare, 1, NULL, distance.n_features), 2.0)
    # Rows with no column in common all tie, and must not be put in order by rounding.
    return 1 if fabs(length - 1) < 1e-9 and are_disjoint(query.point, spare, distance.n_features) else length


cdef bint exact_sparse(
    const Distance* distance, const Coordinates* query, const Coordinates* row, double* out
) noexcept nogil:
    cdef Coordinates origin
    origin.n_entries = 0
    cdef double query_squares = fold_sparse(SQUARES, &origin, 1, query, 1, distance.n_features)
    cdef double row_squares = fold_sparse(SQUARES, &origin, 1, row, 1, distance.n_features)
    if min(query_squares, row_squares) < distance.least_safe_sum or max(query_squares, row_squares) > DBL_MAX:
        return False
    out[0] = 0.5 * fold_sparse(
        SQUARES, query, sqrt(query_squares), row, sqrt(row_squares), distance.n_features
    )
    return out[0] < 1 - 1e-8


cdef void standardise(const Distance* distance, const double* row, double* point) noexcept nogil:
    """Centred and of length 1. Taking off the first value rounds little, and makes a constant row zeros."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef double size = add_terms(VALUES, distance, row, row, 1).bottom
    cdef double scale = 2.0**-600 if size > 2.0**400 else 2.0**600 if size < 2.0**-400 else 1
    cdef double origin = row[0] * scale
    for column in range(width):
        point[column] = row[column] * scale - origin
    origin = add_terms(VALUES, distance, point, point, 1).top / width
    for column in range(width):
        point[column] -= origin
    size = fold(SQUARES, NULL, point, 1, NULL, width)
    scale = 1 / sqrt(size) if size else 0
    for column in range(width):
        point[column] *= scale


cdef double exact_correlation(
    const Distance* distance, const Coordinates* query, const double* row, double* spare
) noexcept nogil:
    """Half the squared chord, which unlike 1 - r is 0 for equal rows. A constant row has no direction."""
    standardise(distance, row, spare)
    if is_zero(query.point, distance.n_features) or is_zero(spare, distance.n_features):
        return 1
    return min(0.5 * fold(SQUARES, query.point, spare, 1, NULL, distance.n_features), 2.0)


cdef double to_chord(const Distance* _distance, double length) noexcept nogil:
    return sqrt(2 * length)


def cosine(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact_sparse = exact_sparse
    distance.exact, distance.to_point, distance.to_radius = exact, to_unit_vector, to_chord


def correlation(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact, distance.to_point, distance.to_radius = exact_correlation, standardise, to_chord
