# lanes: float64
"""Distances that a query brings along, one for each training row."""

from cknn._search.distance.distance cimport Candidates, Coordinates, Distance


cdef bint look_up(
    const Distance* _distance, const Coordinates* query, const Candidates* candidates
) noexcept nogil:
    cdef Py_ssize_t item
    cdef double value
    for item in range(candidates.count):
        value = query.values[candidates.numbers[item]]
        candidates.distances[item] = value if value > 0 else 0
    return True


def precomputed(size_t address):
    (<Distance*>address).exact_many = look_up
