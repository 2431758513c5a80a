# Reading a Matrix of any element type and strides as doubles.
from libc.stdint cimport uint8_t

from cknn._search.structs cimport FLOAT32, FLOAT64, Distance, Element, Matrix, Workspace

ctypedef fused stored:
    uint8_t
    float
    double


cdef inline void widen(const stored* source, Py_ssize_t stride, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t item
    if stride == sizeof(stored) and count >= 8:
        for item in range(count):
            out[item] = source[item]
    else:
        for item in range(count):
            out[item] = (<const stored*>(<const char*>source + item * stride))[0]


cdef inline void read_run(
    const char* source, Element element, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    if element == FLOAT64:
        widen(<const double*>source, stride, count, out)
    elif element == FLOAT32:
        widen(<const float*>source, stride, count, out)
    else:
        widen(<const uint8_t*>source, stride, count, out)


cdef inline const double* read_row(const Matrix* matrix, Py_ssize_t row, double* spare) noexcept nogil:
    """The row where it lies if it is contiguous doubles, and otherwise in `spare`."""
    cdef const char* source = matrix.data + row * matrix.row_stride
    if matrix.element == FLOAT64 and matrix.column_stride == sizeof(double):
        return <const double*>source
    read_run(source, matrix.element, matrix.column_stride, matrix.n_columns, spare)
    return spare


cdef inline const double* read_point(
    Workspace* workspace, const Matrix* matrix, Py_ssize_t row
) noexcept nogil:
    cdef const double* values = read_row(matrix, row, workspace.row)
    if not workspace.distance.on_sphere:
        return values
    workspace.kernels.to_sphere(workspace.distance, values, workspace.point)
    return workspace.point


cdef inline bint are_allowed(const Distance* distance, const double* values, Py_ssize_t count) noexcept nogil:
    cdef double lowest = distance.lowest_value, highest = distance.highest_value
    cdef Py_ssize_t item, n_allowed = 0
    for item in range(count):
        n_allowed += (values[item] >= lowest) & (values[item] <= highest)
    if distance.allows_nan:
        for item in range(count):
            n_allowed += values[item] != values[item]
    return n_allowed == count
