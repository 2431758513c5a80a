"""Read a caller's rows: in place, into the index's own arrays, or as the filters' points."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from cknn._search.distance.distance cimport Distance, is_allowed
from cknn._search.distance.metric cimport Metric
from cknn._search.simd.scatter cimport scattering_step
from cknn._search.storage.rows cimport FLOAT32, FLOAT64, UINT8, Matrix, read_row
from cknn._search.storage.views cimport is_readable, matrix_of, readable
from cknn._search.workspace cimport Scratch, read_point, scratch_for

from cknn._inputs.sparse import SparseRows
from cknn._search.simd.levels import kernel

cnp.import_array()


def is_read_in_place(table):
    return is_readable(table) if isinstance(table, cnp.ndarray) else isinstance(table, SparseRows)


def as_readable(array):
    return array if isinstance(array, SparseRows) else readable(array)


def scattered(Py_ssize_t n_rows, Py_ssize_t count):
    """`count` distinct numbers below `n_rows`, of which any first few are spread over the whole range."""
    cdef Py_ssize_t item, number = 0, step = scattering_step(n_rows) % n_rows
    numbers = np.empty(count, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(numbers)
    for item in range(count):
        out[item] = number
        number += step - n_rows * (number + step >= n_rows)
    return numbers


ctypedef bint (*FusedCopy)(const Distance*, const Matrix* source, const Matrix* target) noexcept nogil


cdef inline bint has_fused_loops(const Matrix* matrix) noexcept nogil:
    return matrix.type.code in (UINT8, FLOAT32, FLOAT64)


def copy_rows(Metric metric, cnp.ndarray source_rows, cnp.ndarray target_rows):
    """Whether every value is allowed, and is the same in the target's type."""
    source_rows = readable(source_rows)
    cdef Matrix source = matrix_of(source_rows), target = matrix_of(target_rows)
    cdef const Distance* distance = &metric.distance
    cdef Scratch scratch = scratch_for(distance, None)
    cdef FusedCopy fused_copy
    cdef const double* values
    cdef Py_ssize_t row
    cdef bint kept = True
    kernel(metric.level, "storage.copy_simd", 64).install(<size_t>&fused_copy)
    with nogil:
        if has_fused_loops(&source) and has_fused_loops(&target) and distance.largest_sizes == NULL:
            kept = fused_copy(distance, &source, &target)
        else:
            for row in range(source.n_rows):
                values = read_row(&source, row, scratch.workspace.row)
                kept &= is_allowed(distance, values) & target.type.write(
                    values, source.n_columns, target.data + row * target.row_stride, target.column_stride
                )
    return kept


def points_of(Metric metric, cnp.ndarray rows):
    """The rows as filters see them."""
    rows = readable(rows)
    cdef Matrix matrix = matrix_of(rows)
    cdef Scratch scratch = scratch_for(&metric.distance, None)
    cdef Py_ssize_t row, width = metric.distance.point_width
    points = np.empty((matrix.n_rows, width))
    cdef double* out = <double*>cnp.PyArray_DATA(points)
    with nogil:
        for row in range(matrix.n_rows):
            memcpy(out + row * width, read_point(&scratch.workspace, &matrix, row), width * sizeof(double))
    return points
