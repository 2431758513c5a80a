# lanes: float64
"""Copy a user's rows into the index, checking them on the way: the short cuts for common types."""

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport ceil
from libc.stdint cimport uint8_t

from cknn._search.distance.distance cimport Distance
from cknn._search.storage.rows cimport FLOAT32, FLOAT64, Matrix, stored

ctypedef fused given:
    uint8_t
    float
    double

cdef enum:
    # Rows go into columns this many at a time, so that they are still cached for the next column.
    TRANSPOSED_ROWS = 256
    # And columns, as a frame holds them, go into rows this many at a time.
    TRANSPOSED_COLUMNS = 64


cdef inline bint copy_values(
    const Distance* distance, const given* source, Py_ssize_t step, Py_ssize_t count, stored* target
) noexcept nogil:
    # Everything stays in the source's own type, which keeps the vectors full.
    cdef double largest = 255 if given is uint8_t else FLT_MAX if given is float else DBL_MAX
    cdef given lowest = <given>max(distance.lowest_value, 0 if given is uint8_t else -largest)
    cdef given highest = <given>largest
    cdef bint refuses_nan = not distance.allows_nan
    cdef Py_ssize_t item
    cdef given value
    cdef stored copied
    cdef given least_byte = <given>ceil(max(distance.lowest_value, 0))
    cdef int whole, faults = 0
    for item in range(count):
        value = (<const given*>(<const char*>source + item * step))[0]
        if stored is uint8_t and given is not uint8_t:
            # Clamped to what is allowed, so one comparison finds every fault.
            whole = <int>min(max(least_byte, value), <given>255)
            target[item] = whole
            faults |= <given>(whole & 255) != value  # Without the mask, GCC does not vectorise this.
        else:
            copied = target[item] = <stored>value
            faults |= (value < lowest) | (value > highest)
            faults |= (<given>copied != value) & (refuses_nan | (<given>copied >= lowest))  # NaN may stay NaN
    return faults == 0


cdef bint copy_from(
    const Distance* distance,
    const given* source,
    Py_ssize_t step,
    Py_ssize_t count,
    char* target,
    int code,
) noexcept nogil:
    cdef Py_ssize_t unit = sizeof(given)
    if code == FLOAT64:
        if step == unit:
            return copy_values(distance, source, unit, count, <double*>target)
        return copy_values(distance, source, step, count, <double*>target)
    if code == FLOAT32:
        if step == unit:
            return copy_values(distance, source, unit, count, <float*>target)
        return copy_values(distance, source, step, count, <float*>target)
    if step == unit:
        return copy_values(distance, source, unit, count, <uint8_t*>target)
    return copy_values(distance, source, step, count, <uint8_t*>target)


cdef bint copy_run(
    const Distance* distance, const Matrix* source, const Matrix* target,
    Py_ssize_t row, Py_ssize_t column, Py_ssize_t step, Py_ssize_t count,
) noexcept nogil:
    cdef const char* first = source.data + row * source.row_stride + column * source.column_stride
    cdef char* place = target.data + row * target.row_stride + column * target.column_stride
    if source.type.code == FLOAT64:
        return copy_from(distance, <const double*>first, step, count, place, target.type.code)
    if source.type.code == FLOAT32:
        return copy_from(distance, <const float*>first, step, count, place, target.type.code)
    return copy_from(distance, <const uint8_t*>first, step, count, place, target.type.code)


cdef bint copy_rows(const Distance* distance, const Matrix* source, const Matrix* target) noexcept nogil:
    """Whether every value is allowed and fits the target, whose rows or columns are contiguous."""
    cdef Py_ssize_t n_rows = source.n_rows, width = source.n_columns
    cdef Py_ssize_t row = 0, column, size
    cdef bint kept = True
    if target.column_stride > target.row_stride:
        while row < n_rows:
            size = min(n_rows - row, <Py_ssize_t>TRANSPOSED_ROWS)
            for column in range(width):
                kept &= copy_run(distance, source, target, row, column, source.row_stride, size)
            row += size
    elif source.row_stride == width * source.column_stride:
        kept = copy_run(distance, source, target, 0, 0, source.column_stride, n_rows * width)
    else:
        column = 0
        while column < width:
            size = width - column
            if source.column_stride > source.row_stride:
                size = min(size, <Py_ssize_t>TRANSPOSED_COLUMNS)
            for row in range(n_rows):
                kept &= copy_run(distance, source, target, row, column, source.column_stride, size)
            column += size
    return kept


def install(size_t function):
    (<void**>function)[0] = <void*>copy_rows
