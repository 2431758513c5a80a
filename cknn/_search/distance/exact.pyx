"""The distance of record: the only numbers that decide who is a neighbour, or reach the user."""

from cpython.exc cimport PyErr_Occurred

from cknn._search.distance.distance cimport (
    NO_NORM, PREFETCHED_BYTES, Candidates, Distance, prefetch_candidate, prefetch_row,
)
from cknn._search.distance.sparse_exact cimport measure_sparse
from cknn._search.results.nearest cimport VERIFY_BATCH
from cknn._search.storage.rows cimport read_row
from cknn._search.storage.segment_view cimport place_at, row_at
from cknn._search.workspace cimport spend

# A user's distance, or a precomputed one, that is no further below 0 than float32 rounds counts as 0.
cdef double lowest_distance = -1e-6
LOWEST_DISTANCE = lowest_distance

cdef enum:
    # A user's function may take any time, so it is charged enough to look at the clock every 16 calls.
    WORK_OF_CALLBACK = 1 << 14


cdef double checked(double value, Py_ssize_t query_number, Py_ssize_t row) except -1 nogil:
    """A user's distance, unless it is NaN or negative. A row of -1 stands for a box of the tree."""
    if value >= lowest_distance:
        return value if value > 0 else 0
    with gil:
        if PyErr_Occurred():
            return -1
        other = f"training row {row}" if row >= 0 else "a point between training rows"
        raise ValueError(
            f"The metric returned {'NaN' if value != value else value} for query row {query_number} and "
            f"{other}. A distance must not be NaN or negative."
        )


cdef double call_back(
    Workspace* workspace, const Query* query, const double* values, Py_ssize_t row
) except -1 nogil:
    cdef const Distance* distance = workspace.distance
    cdef double value = distance.callback(query.at.values, values, distance.n_features, distance.data)
    if workspace.callback_error[0] != NULL:
        with gil:
            raise <object>workspace.callback_error[0]
    value = checked(value, query.number, row)
    spend(workspace, WORK_OF_CALLBACK)
    return value


cdef int measure(
    Workspace* workspace, const SegmentView* segment, const Query* query, const Py_ssize_t* positions,
    Py_ssize_t count, double* distances, Py_ssize_t* rows,
) except -1 nogil:
    """Write the distance to the row at each of up to VERIFY_BATCH positions, and its number."""
    cdef const Distance* distance = workspace.distance
    cdef Py_ssize_t places[VERIFY_BATCH]
    cdef Py_ssize_t item, width = segment.rows.n_columns
    cdef Candidates candidates = Candidates(&segment.rows, positions, rows, count, 0, distances)
    cdef const double* values
    for item in range(count):
        rows[item] = row_at(segment, positions[item])
    if segment.sparse != NULL:
        return measure_sparse(workspace, segment.sparse, &query.at, positions, count, distances)
    spend(workspace, count * (width + 16))
    if not segment.rows_in_leaf_order:
        for item in range(count):
            places[item] = place_at(segment, positions[item])
        candidates.places = places
        if distance.norm != NO_NORM:
            candidates.lead = max(4 * PREFETCHED_BYTES // width // 8, 4)
        for item in range(min(candidates.lead, count)):
            prefetch_row(candidates.rows, places[item])
    if distance.exact_many != NULL and distance.exact_many(distance, &query.at, &candidates):
        return 0

    for item in range(count):
        prefetch_candidate(&candidates, item)
        values = read_row(candidates.rows, candidates.places[item], workspace.row)
        if distance.callback != NULL:
            distances[item] = call_back(workspace, query, values, rows[item])
        else:
            distances[item] = distance.exact(distance, &query.at, values, workspace.point)
    return 0
