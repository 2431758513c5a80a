# lanes: float64
"""The haversine distance, whose points are the places' unit vectors."""

from libc.math cimport INFINITY, asin, cos, sin, sqrt

from cknn._search.distance.distance cimport Coordinates, Distance


cdef double exact(
    const Distance* _distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef double north = sin(0.5 * (query.values[0] - row[0]))
    cdef double east = sin(0.5 * (query.values[1] - row[1]))
    cdef double half_chord_squared = north * north + cos(query.values[0]) * cos(row[0]) * east * east
    return 2 * asin(sqrt(min(max(half_chord_squared, 0.0), 1.0)))


cdef void to_unit_vector(const Distance* _distance, const double* row, double* point) noexcept nogil:
    point[0] = cos(row[0]) * cos(row[1])
    point[1] = cos(row[0]) * sin(row[1])
    point[2] = sin(row[0])


cdef double to_chord(const Distance* _distance, double angle) noexcept nogil:
    return 2 * sin(0.5 * angle) if angle < 3 else INFINITY


def haversine(size_t address):
    cdef Distance* distance = <Distance*>address
    distance.exact, distance.to_point, distance.to_radius = exact, to_unit_vector, to_chord
