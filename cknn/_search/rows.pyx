"""Read a caller's rows: in place, into the index's own arrays, or as the filters' points."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from cknn._search.kernels.scatter cimport scattering_step
from cknn._search.levels cimport Level
from cknn._search.matrix cimport read_point
from cknn._search.metric cimport Metric
from cknn._search.structs cimport Matrix
from cknn._search.views cimport is_readable, matrix_of, readable
from cknn._search.workspace cimport Scratch

cnp.import_array()


def is_read_in_place(table):
    return isinstance(table, cnp.ndarray) and is_readable(table)


def as_readable(cnp.ndarray array):
    return readable(array)


def scattered(Py_ssize_t n_rows, Py_ssize_t count):
    """`count` distinct numbers below `n_rows`, of which any first few are spread over the whole range."""
    cdef Py_ssize_t item, number = 0, step = scattering_step(n_rows) % n_rows
    numbers = np.empty(count, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(numbers)
    for item in range(count):
        out[item] = number
        number += step - n_rows * (number + step >= n_rows)
    return numbers


def copy_rows(Level level, Metric metric, cnp.ndarray source, cnp.ndarray target):
    """Whether every value is allowed, and is the same in the target's type."""
    source = readable(source)
    cdef Matrix source_matrix = matrix_of(source), target_matrix = matrix_of(target)
    cdef bint kept
    with nogil:
        kept = level.kernels.copy_rows(&metric.distance, &source_matrix, &target_matrix)
    return kept


def points_of(Level level, Metric metric, cnp.ndarray rows):
    """The rows as filters see them."""
    rows = readable(rows)
    cdef Matrix matrix = matrix_of(rows)
    cdef Scratch scratch = Scratch(level, metric, None)
    cdef Py_ssize_t row, width = metric.distance.point_width
    points = np.empty((matrix.n_rows, width))
    cdef double* out = <double*>cnp.PyArray_DATA(points)
    with nogil:
        for row in range(matrix.n_rows):
            memcpy(out + row * width, read_point(&scratch.workspace, &matrix, row), width * sizeof(double))
    return points
