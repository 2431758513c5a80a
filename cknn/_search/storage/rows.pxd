# The types that rows are stored in, and reading a matrix of any of them as doubles.
from libc.stdint cimport uint8_t, uint16_t, uint32_t

cdef enum:
    # Every array that is read a vector at a time has this many spare elements at its end.
    PADDING = 64
    # NumPy's numbers for the types.
    UINT8 = 2
    FLOAT16 = 23
    FLOAT32 = 11
    FLOAT64 = 12

# The hottest loops have short cuts for these. Any other type goes through its reader and its writer.
ctypedef fused stored:
    uint8_t
    float
    double

ctypedef void (*Reader)(const char* source, Py_ssize_t stride, Py_ssize_t count, double* out) noexcept nogil
# Returns whether every value fits.
ctypedef bint (*Writer)(const double* values, Py_ssize_t count, char* out, Py_ssize_t stride) noexcept nogil


cdef struct StorageType:
    int code
    Reader read
    Writer write


cdef struct Matrix:
    char* data
    StorageType type
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride


cdef inline StorageType storage_type(int code) noexcept nogil:
    """The entry of each type. Any other has the code 0."""
    if code == FLOAT64:
        return StorageType(code, <Reader>widen[double], <Writer>narrow[double])
    if code == FLOAT32:
        return StorageType(code, <Reader>widen[float], <Writer>narrow[float])
    if code == FLOAT16:
        return StorageType(code, widen_halves, narrow_to_halves)
    if code == UINT8:
        return StorageType(code, <Reader>widen[uint8_t], <Writer>narrow[uint8_t])
    return StorageType(0, NULL, NULL)


cdef inline bint is_same(double a, double b) noexcept nogil:
    return (a == b) | ((a != a) & (b != b))


cdef inline void widen(const stored* source, Py_ssize_t stride, Py_ssize_t count, double* out) noexcept nogil:
    cdef Py_ssize_t item
    if stride == sizeof(stored) and count >= 8:
        for item in range(count):
            out[item] = source[item]
    else:
        for item in range(count):
            out[item] = (<const stored*>(<const char*>source + item * stride))[0]


cdef inline bint narrow(
    const double* values, Py_ssize_t count, stored* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t item
    cdef stored value
    cdef bint fits = True
    for item in range(count):
        value = <stored>(min(max(0.0, values[item]), 255.0) if stored is uint8_t else values[item])
        (<stored*>(<char*>out + item * stride))[0] = value
        fits &= is_same(value, values[item])
    return fits


cdef union FloatBits:
    float value
    uint32_t bits


cdef inline double from_half(uint16_t half) noexcept nogil:
    """Moved into a float's fields, its exponent is too low by 112."""
    cdef FloatBits single
    single.bits = <uint32_t>(half & 0x8000) << 16 | <uint32_t>(half & 0x7fff) << 13
    single.bits |= 0x7f800000 * ((half & 0x7c00) == 0x7c00)  # infinity and NaN
    return single.value * <float>(2.0**112)


cdef inline void widen_halves(
    const char* source, Py_ssize_t stride, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t item
    for item in range(count):
        out[item] = from_half((<const uint16_t*>(source + item * stride))[0])


cdef inline bint narrow_to_halves(
    const double* values, Py_ssize_t count, char* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t item
    cdef FloatBits single
    cdef uint16_t half
    cdef bint fits = True
    for item in range(count):
        single.value = <float>(values[item] * 2.0**-112)
        half = (single.bits >> 16 & 0x8000) | (single.bits >> 13 & 0x7fff)
        (<uint16_t*>(out + item * stride))[0] = half
        fits &= is_same(from_half(half), values[item])
    return fits


cdef inline void copy_row(const Matrix* matrix, Py_ssize_t row, double* out) noexcept nogil:
    cdef const char* source = matrix.data + row * matrix.row_stride
    if matrix.type.code == FLOAT64:
        widen(<const double*>source, matrix.column_stride, matrix.n_columns, out)
    elif matrix.type.code == FLOAT32:
        widen(<const float*>source, matrix.column_stride, matrix.n_columns, out)
    elif matrix.type.code == UINT8:
        widen(<const uint8_t*>source, matrix.column_stride, matrix.n_columns, out)
    else:
        matrix.type.read(source, matrix.column_stride, matrix.n_columns, out)


cdef inline const double* read_row(const Matrix* matrix, Py_ssize_t row, double* spare) noexcept nogil:
    """The row where it lies if it is contiguous doubles, and otherwise in `spare`."""
    if matrix.type.code == FLOAT64 and matrix.column_stride == sizeof(double):
        return <const double*>(matrix.data + row * matrix.row_stride)
    copy_row(matrix, row, spare)
    return spare
