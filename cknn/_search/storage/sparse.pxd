from libc.stdint cimport int32_t

from cknn._search.storage.rows cimport StorageType


cdef struct SparseMatrix:
    # Compressed rows, whose columns ascend within each.
    const int32_t* indptr
    const int32_t* columns
    const char* values
    StorageType type
    Py_ssize_t value_bytes


cdef inline Py_ssize_t read_entries(const SparseMatrix* matrix, Py_ssize_t row, double* out) noexcept nogil:
    """Write a row's stored values, and return their count."""
    cdef Py_ssize_t first = matrix.indptr[row], count = matrix.indptr[row + 1] - first
    matrix.type.read(matrix.values + first * matrix.value_bytes, matrix.value_bytes, count, out)
    return count
