# lanes: float32
"""The linear algebra behind axes.py, on float32 rows that are padded with zeros to a multiple of 16.

A BLAS would ignore `n_jobs`, and its threads would go on spinning beside the search.
"""

cimport numpy as cnp
from libc.math cimport sqrtf

from cknn._search.simd.simd cimport LANES, real, v_fma, v_load, v_mul, v_splat, v_store, v_total, vec
from cknn._search.storage.rows cimport FLOAT32, Matrix
from cknn._search.storage.views cimport matrix_of

cnp.import_array()

cdef enum:
    # Twelve sums and their operands just fill the sixteen registers of AVX2.
    LEFT_ROWS = 4
    RIGHT_ROWS = 3


cdef struct Floats:
    real* data
    Py_ssize_t n_rows
    Py_ssize_t width
    Py_ssize_t stride


cdef Floats floats_of(cnp.ndarray array) except *:
    cdef Matrix rows = matrix_of(array)
    if rows.type.code != FLOAT32 or rows.column_stride != sizeof(real):
        raise ValueError("Expected contiguous rows of float32.")
    return Floats(<real*>rows.data, rows.n_rows, rows.n_columns, rows.row_stride // sizeof(real))


cdef inline real* row_of(Floats matrix, Py_ssize_t row) noexcept nogil:
    """The last row stands in for those past the end."""
    return matrix.data + min(row, matrix.n_rows - 1) * matrix.stride


cdef inline void dot_tile(
    Floats left, Floats right, Py_ssize_t first_left, Py_ssize_t first_right, Floats out
) noexcept nogil:
    cdef vec sums[LEFT_ROWS][RIGHT_ROWS]
    cdef vec values[RIGHT_ROWS]
    cdef vec value
    cdef Py_ssize_t i, j, column = 0
    for i in range(LEFT_ROWS):
        for j in range(RIGHT_ROWS):
            sums[i][j] = v_splat(0)
    while column < left.width:
        for j in range(RIGHT_ROWS):
            values[j] = v_load(row_of(right, first_right + j) + column)
        for i in range(LEFT_ROWS):
            value = v_load(row_of(left, first_left + i) + column)
            for j in range(RIGHT_ROWS):
                sums[i][j] = v_fma(value, values[j], sums[i][j])
        column += LANES
    for i in range(LEFT_ROWS):
        for j in range(RIGHT_ROWS):
            row_of(out, first_left + i)[min(first_right + j, right.n_rows - 1)] = v_total(sums[i][j])


def dots(left_rows, right_rows, products):
    """Write `left_rows @ right_rows.T`."""
    cdef Floats left = floats_of(left_rows), right = floats_of(right_rows), out = floats_of(products)
    cdef Py_ssize_t i, j, block
    if left.width != right.width or left.width % 16 or out.n_rows != left.n_rows or out.width < right.n_rows:
        raise ValueError("The shapes do not match.")
    with nogil:
        # Sixteen tiles' rows stay in cache while the right rows pass them.
        for block in range((left.n_rows + 16 * LEFT_ROWS - 1) // (16 * LEFT_ROWS)):
            for j in range((right.n_rows + RIGHT_ROWS - 1) // RIGHT_ROWS):
                for i in range(16 * block, min(16 * block + 16, (left.n_rows + LEFT_ROWS - 1) // LEFT_ROWS)):
                    dot_tile(left, right, i * LEFT_ROWS, j * RIGHT_ROWS, out)


cdef inline real dot(const real* a, const real* b, Py_ssize_t width) noexcept nogil:
    cdef vec sums = v_splat(0)
    cdef Py_ssize_t vector
    for vector in range(width // LANES):
        sums = v_fma(v_load(a + vector * LANES), v_load(b + vector * LANES), sums)
    return v_total(sums)


cdef inline void add_multiple(real* target, real factor, const real* source, Py_ssize_t width) noexcept nogil:
    cdef real* place
    cdef Py_ssize_t vector
    for vector in range(width // LANES):
        place = target + vector * LANES
        v_store(place, v_fma(v_load(source + vector * LANES), v_splat(factor), v_load(place)))


def orthonormalise(rows):
    """Modified Gram-Schmidt, in place. A row that lies in the span of the earlier ones becomes zero."""
    cdef Floats axes = floats_of(rows)
    cdef Py_ssize_t axis, later, vector
    cdef real* unit
    cdef real* other
    cdef real squares, factor, least = 1e-30
    with nogil:
        for axis in range(axes.n_rows):
            least = max(least, <real>1e-11 * dot(row_of(axes, axis), row_of(axes, axis), axes.width))
        for axis in range(axes.n_rows):
            unit = row_of(axes, axis)
            squares = dot(unit, unit, axes.width)
            factor = 1 / sqrtf(squares) if squares > least else 0
            for vector in range(axes.width // LANES):
                v_store(unit + vector * LANES, v_mul(v_load(unit + vector * LANES), v_splat(factor)))
            for later in range(axis + 1, axes.n_rows):
                other = row_of(axes, later)
                add_multiple(other, -dot(other, unit, axes.width), unit, axes.width)
