# How a distance that is no norm bounds itself on a panel of the float scan. Lanes are always floats.
from cknn._search.distance.bounds cimport MOST_VECTORS
from cknn._search.distance.distance cimport Distance
from cknn._search.results.shortlist cimport Gauge
from cknn._search.simd.simd cimport LANES, lane_int, real, vec


cdef enum:
    PANEL_ROWS = MOST_VECTORS * LANES
    # An odd number of vectors, so that the columns do not compete for the same cache sets.
    PANEL_STRIDE = PANEL_ROWS + LANES


cdef struct PanelQuery:
    # A query as the formula reads it.
    real* point
    lane_int* columns  # room to list them in an order of its own
    Py_ssize_t n_listed


cdef struct PanelFormula:
    # A point has a number for each column, and then one for the whole row.
    void (*to_point)(const Distance*, const double* row, real* point) noexcept nogil
    # Given a query with its point, and a gauge whose stretch covers a sum over the columns.
    void (*prepare)(const Distance*, PanelQuery*, Gauge*) noexcept nogil
    # Writes MOST_VECTORS vectors of bounds, or returns False if all would be beyond the limit.
    bint (*bound)(const Distance*, const PanelQuery*, const real* panel, real limit, vec* out) noexcept nogil
