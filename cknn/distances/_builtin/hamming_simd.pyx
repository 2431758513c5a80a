# lanes: float64
"""The weighted share of columns that differ."""

from cknn._search.distance.distance cimport Coordinates, Distance


cdef double exact(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef const double* weights = distance.weights
    cdef double total = 0
    cdef Py_ssize_t column
    for column in range(distance.n_features):
        total += (query.values[column] != row[column]) * (1.0 if weights == NULL else weights[column])
    return total / distance.total_weight


cdef double to_weight(const Distance* distance, double share) noexcept nogil:
    return (share + 1e-300) * distance.total_weight  # A share of 0 may have underflowed.


def hamming(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact, distance.to_radius = exact, to_weight
