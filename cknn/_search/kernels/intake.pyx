"""Copy a user's rows into the index, checking them on the way."""

from libc.stdint cimport uint8_t

from cknn._search.matrix cimport are_allowed, read_run, stored
from cknn._search.structs cimport FLOAT32, FLOAT64, Distance, Kernels, Matrix

cdef enum:
    RUN = 256


cdef inline bint narrow(const double* values, Py_ssize_t count, stored* target) noexcept nogil:
    cdef Py_ssize_t item, n_changed = 0
    cdef stored value
    for item in range(count):
        if stored is uint8_t:
            value = <int>min(max(0.0, values[item]), 255.0)
        else:
            value = <stored>values[item]
        target[item] = value
        if stored is not double:
            n_changed += value != values[item]
    return n_changed == 0


cdef bint copy_run(
    const Distance* distance,
    const Matrix* source,
    Py_ssize_t offset,
    Py_ssize_t stride,
    Py_ssize_t count,
    const Matrix* target,
    char* place,
) noexcept nogil:
    cdef double values[RUN]
    cdef Py_ssize_t size, done = 0
    cdef bint kept = True
    while kept and done < count:
        size = min(count - done, <Py_ssize_t>RUN)
        read_run(source.data + offset + done * stride, source.element, stride, size, values)
        if target.element == FLOAT64:
            kept = narrow(values, size, <double*>place + done)
        elif target.element == FLOAT32:
            kept = narrow(values, size, <float*>place + done)
        else:
            kept = narrow(values, size, <uint8_t*>place + done)
        kept = kept and are_allowed(distance, values, size)
        done += size
    return kept


cdef bint copy_rows(const Distance* distance, const Matrix* source, const Matrix* target) noexcept nogil:
    """Whether every value is allowed and fits the target, whose rows or columns are contiguous."""
    cdef Py_ssize_t n_rows = source.n_rows, width = source.n_columns
    cdef Py_ssize_t row = 0, column, size
    cdef bint kept = True
    if target.column_stride > target.row_stride:
        while kept and row < n_rows:
            size = min(n_rows - row, <Py_ssize_t>RUN)
            for column in range(width):
                kept &= copy_run(
                    distance,
                    source,
                    row * source.row_stride + column * source.column_stride,
                    source.row_stride,
                    size,
                    target,
                    target.data + row * target.row_stride + column * target.column_stride,
                )
            row += size
        return kept

    if source.row_stride == width * source.column_stride:
        width *= n_rows
        n_rows = 1
    for row in range(n_rows):
        kept &= copy_run(
            distance,
            source,
            row * source.row_stride,
            source.column_stride,
            width,
            target,
            target.data + row * target.row_stride,
        )
    return kept


def install(size_t kernels):
    (<Kernels*>kernels).copy_rows = copy_rows
