"""The scan for distances that nothing is known about: users' own, and precomputed ones."""

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

from cknn._search.formulas cimport refuse_distance
from cknn._search.matrix cimport read_row
from cknn._search.nearest cimport VERIFY_BATCH, is_too_far, offer, verify
from cknn._search.structs cimport BLOCK
from cknn._search.views cimport vector_data

cnp.import_array()

cdef enum:
    # A vectorised distance often broadcasts to queries x rows x columns, so that is what is capped.
    BROADCAST_VALUES = 1 << 20


cdef object block_distances(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count, Py_ssize_t start
):
    """The user's distances from the queries to as many rows from `start` as suit one call."""
    cdef Py_ssize_t item, row, width = part.rows.n_columns
    cdef Py_ssize_t n_rows = min(part.rows.n_rows - start, max(BROADCAST_VALUES // (count * width), 1))
    query_block = np.empty((count, width))
    row_block = np.empty((n_rows, width))
    cdef double* values = <double*>cnp.PyArray_DATA(query_block)
    for item in range(count):
        memcpy(values + item * width, queries[item].values, width * sizeof(double))
    values = <double*>cnp.PyArray_DATA(row_block)
    for row in range(n_rows):
        memcpy(values + row * width, read_row(&part.rows, start + row, workspace.row), width * sizeof(double))

    distances = (<object>workspace.distance.data)(query_block, row_block)
    values = <double*>vector_data(distances, cnp.NPY_FLOAT64, count * n_rows)
    for item in range(count * n_rows):
        if not values[item] >= 0:
            refuse_distance(
                values[item], queries[item // n_rows].number, part.first_row + start + item % n_rows
            )
    return distances.reshape(count, n_rows)


cdef int scan_blocks(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count, double* out
) except -1 with gil:
    """Write each distance to `out`, or if that is NULL, offer it."""
    cdef Py_ssize_t item, row, first, n_rows, start = 0
    cdef const double* values
    while start < part.rows.n_rows:
        distances = block_distances(workspace, part, queries, count, start)
        n_rows = distances.shape[1]
        first = part.first_row + start
        for item in range(count):
            values = <const double*>cnp.PyArray_DATA(distances) + item * n_rows
            if out != NULL:
                memcpy(out + item * part.rows.n_rows + start, values, n_rows * sizeof(double))
                continue
            for row in range(n_rows):
                if not is_too_far(&queries[item].nearest, values[row], first + row):
                    offer(workspace, &queries[item].nearest, values[row], first + row)
        start += n_rows
        PyErr_CheckSignals()
    return 0


cdef int measure_all(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count, double* out
) except -1 nogil:
    """Write each distance to `out`, or if that is NULL, offer it."""
    if workspace.distance.kind == BLOCK:
        return scan_blocks(workspace, part, queries, count, out)
    cdef Py_ssize_t positions[VERIFY_BATCH]
    cdef Py_ssize_t rows[VERIFY_BATCH]
    cdef Py_ssize_t item, size, start = 0, n_rows = part.rows.n_rows
    while start < n_rows:
        size = min(n_rows - start, <Py_ssize_t>VERIFY_BATCH)
        for item in range(size):
            positions[item] = start + item
        for item in range(count):
            if out == NULL:
                verify(workspace, part, queries[item], positions, size)
            else:
                workspace.kernels.measure(
                    workspace, part, queries[item], positions, size, out + item * n_rows + start, rows
                )
        start += size
    return 0


cdef int scan_unfiltered(
    Workspace* workspace, const Part* part, Query** queries, Py_ssize_t count
) except -1 nogil:
    return measure_all(workspace, part, queries, count, NULL)
