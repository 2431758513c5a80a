"""One value for each row, from its scores and the column of its true class.

Scores are float32 or float64 with any strides. One-dimensional ones are the second of two probabilities.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from cknn._inputs._arrays cimport doubles, new_vector
from cknn.metrics._hints cimport zero_or_one

cnp.import_array()

ctypedef fused real:
    float
    double

cpdef enum Measure:
    OWN_PROBABILITY
    SQUARED_ERROR  # summed over the classes
    PLACE  # the number of classes that rank before the true one; of equal scores, the later column is first

cdef struct Table:
    const char *cells
    Py_ssize_t n_rows, n_columns, row_stride, column_stride

cdef struct Extremes:
    double least, greatest  # of all cells; neither counts NaN
    double farthest  # of a row's sum from 1
    double total  # NaN if a cell is


cdef inline double cell_of(const real *row, Table table, Py_ssize_t column) noexcept nogil:
    return (<const real *>(<const char *>row + column * table.column_stride))[0]


cdef inline Extremes measure_rows(
    const real *first, Table table, const int32_t *own_columns, Measure measure, double *values
) noexcept nogil:
    cdef Extremes found = Extremes(INFINITY, -INFINITY, 0, 0)
    cdef const real *cells
    cdef Py_ssize_t row, column, place
    cdef double cell, own, total, squares, least, greatest
    for row in range(table.n_rows):
        cells = <const real *>(<const char *>first + row * table.row_stride)
        own = cell_of(cells, table, own_columns[row])
        least = greatest = own
        total = squares = 0
        place = 0
        for column in range(table.n_columns):
            cell = cell_of(cells, table, column)
            least = min(least, cell)
            greatest = max(greatest, cell)
            total += cell
            if measure == SQUARED_ERROR:
                cell -= zero_or_one(column == own_columns[row])
                squares += cell * cell
            elif measure == PLACE:
                place += (cell > own) | (cell == own) & (column > own_columns[row])
        values[row] = own if measure == OWN_PROBABILITY else squares if measure == SQUARED_ERROR else place
        found.least = min(found.least, least)
        found.greatest = max(found.greatest, greatest)
        found.farthest = max(found.farthest, fabs(total - 1))
        found.total += total
    return found


cdef inline Extremes measure_pairs(
    const real *first, Table table, const int32_t *own_columns, Measure measure, double *values
) noexcept nogil:
    cdef Extremes found = Extremes(INFINITY, -INFINITY, 0, 0)
    cdef Py_ssize_t row
    cdef double cell, error
    for row in range(table.n_rows):
        cell = (<const real *>(<const char *>first + row * table.row_stride))[0]
        error = cell - own_columns[row]
        values[row] = fabs(cell - (1 - own_columns[row])) if measure == OWN_PROBABILITY else 2 * error * error
        found.least = min(found.least, cell)
        found.greatest = max(found.greatest, cell)
        found.total += cell
    return found


cdef Extremes measure_table(
    const real *first, Table table, const int32_t *own_columns, Measure measure, double *values
) noexcept nogil:
    if table.n_columns == 1:
        return measure_pairs(first, table, own_columns, measure, values)
    # A constant measure gives each its own loop.
    if measure == OWN_PROBABILITY:
        return measure_rows(first, table, own_columns, OWN_PROBABILITY, values)
    if measure == SQUARED_ERROR:
        return measure_rows(first, table, own_columns, SQUARED_ERROR, values)
    return measure_rows(first, table, own_columns, PLACE, values)


def row_values(cnp.ndarray scores not None, cnp.ndarray own_columns not None, Measure measure):
    """(the values, the least score, the greatest, the sum of all, how far a row's sum strays from 1).

    `own_columns` is contiguous int32, and within range.
    """
    cdef Table table = Table(cnp.PyArray_BYTES(scores), scores.shape[0], 1, scores.strides[0], 0)
    if scores.ndim == 2:
        table.n_columns, table.column_stride = scores.shape[1], scores.strides[1]
    values = new_vector(table.n_rows, cnp.NPY_FLOAT64)
    cdef double *out = doubles(values)
    cdef const int32_t *columns = <int32_t *>cnp.PyArray_DATA(own_columns)
    cdef bint is_float32 = cnp.PyArray_TYPE(scores) == cnp.NPY_FLOAT32
    cdef Extremes found
    with nogil:
        if is_float32:
            found = measure_table(<const float *>table.cells, table, columns, measure, out)
        else:
            found = measure_table(<const double *>table.cells, table, columns, measure, out)
    return values, found.least, found.greatest, found.total, found.farthest
