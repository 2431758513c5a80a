"""The scan for distances that nothing is known about: users' own, and precomputed ones."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from cknn._search.distance.distance cimport Distance
from cknn._search.distance.exact cimport checked, measure
from cknn._search.results.heap cimport begin_heap, offer_every_row
from cknn._search.results.nearest cimport VERIFY_BATCH
from cknn._search.segment cimport Segment
from cknn._search.storage.rows cimport read_row
from cknn._search.storage.segment_view cimport row_at
from cknn._search.storage.views cimport vector_data

cnp.import_array()

cdef enum:
    # A vectorised distance often broadcasts to queries x rows x columns, so that is what is capped.
    BROADCAST_VALUES = 1 << 20


cdef object block_distances(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count, Py_ssize_t start
):
    """The user's distances from the queries to as many rows from `start` as suit one call."""
    cdef Py_ssize_t item, row, width = segment.rows.n_columns
    cdef Py_ssize_t n_rows = min(segment.rows.n_rows - start, max(BROADCAST_VALUES // (count * width), 1))
    query_block = np.empty((count, width))
    row_block = np.empty((n_rows, width))
    cdef double* values = <double*>cnp.PyArray_DATA(query_block)
    for item in range(count):
        memcpy(values + item * width, queries[item].at.values, width * sizeof(double))
    values = <double*>cnp.PyArray_DATA(row_block)
    for row in range(n_rows):
        memcpy(
            values + row * width, read_row(&segment.rows, start + row, workspace.row), width * sizeof(double)
        )

    distances = (<object>workspace.distance.data)(query_block, row_block)
    values = <double*>vector_data(distances, cnp.NPY_FLOAT64, count * n_rows)
    for item in range(count * n_rows):
        if not values[item] > 0:
            row = row_at(segment, start + item % n_rows)
            values[item] = checked(values[item], queries[item // n_rows].number, row)
    return distances.reshape(count, n_rows)


cdef int scan_blocks(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count, double* out
) except -1 with gil:
    """Write each distance to `out`, or if that is NULL, offer it."""
    cdef Py_ssize_t item, n_rows, start = 0
    cdef const double* values
    while start < segment.rows.n_rows:
        distances = block_distances(workspace, segment, queries, count, start)
        n_rows = distances.shape[1]
        for item in range(count):
            values = <const double*>cnp.PyArray_DATA(distances) + item * n_rows
            if out != NULL:
                memcpy(out + item * segment.rows.n_rows + start, values, n_rows * sizeof(double))
            else:
                offer_every_row(workspace, &queries[item].nearest, segment, start, values, n_rows)
        start += n_rows
        PyErr_CheckSignals()
    return 0


cdef int measure_all(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count, double* out
) except -1 nogil:
    """Write each distance to `out`, or if that is NULL, offer it."""
    cdef const Distance* distance = workspace.distance
    if distance.exact == NULL and distance.exact_many == NULL and distance.callback == NULL:
        return scan_blocks(workspace, segment, queries, count, out)
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef double distances[VERIFY_BATCH]
    cdef Py_ssize_t item, size, start = 0, n_rows = segment.rows.n_rows
    while start < n_rows:
        size = min(n_rows - start, <Py_ssize_t>VERIFY_BATCH)
        for item in range(size):
            positions[item] = start + item
        for item in range(count):
            if out == NULL:
                measure(workspace, segment, queries[item], positions, size, distances, rows)
                offer_every_row(workspace, &queries[item].nearest, segment, start, distances, size)
            else:
                measure(
                    workspace, segment, queries[item], positions, size, out + item * n_rows + start, rows
                )
        start += size
    return 0


cdef int offer_all(
    Workspace* workspace, const SegmentView* segment, Query** queries, Py_ssize_t count
) except -1 nogil:
    cdef Py_ssize_t item
    for item in range(count):
        begin_heap(workspace, &queries[item].nearest, segment)
    return measure_all(workspace, segment, queries, count, NULL)


cdef class PlainScanSegment(Segment):
    def __init__(self, metric, rows):
        super().__init__(metric, rows)
        self.search = offer_all
