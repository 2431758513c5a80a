# NumPy arrays as the kernels' structs.
cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.storage.rows cimport Matrix, storage_type
from cknn._search.storage.sparse cimport SparseMatrix


cdef inline bint is_readable(cnp.ndarray array) noexcept:
    return storage_type(cnp.PyArray_TYPE(array)).code != 0 and cnp.PyArray_ISBEHAVED_RO(array)


cdef inline cnp.ndarray readable(cnp.ndarray array):
    """The array itself if the kernels can read it in place, and otherwise as floats that hold it."""
    if is_readable(array):
        return array
    return array.astype("float32" if cnp.PyArray_ITEMSIZE(array) <= 2 else "float64")


cdef inline Matrix matrix_of(cnp.ndarray array) except *:
    if cnp.PyArray_NDIM(array) != 2 or not is_readable(array):
        raise ValueError("Expected a 2D array of numbers.")
    return Matrix(
        data=<char*>cnp.PyArray_DATA(array),
        type=storage_type(cnp.PyArray_TYPE(array)),
        n_rows=cnp.PyArray_DIM(array, 0),
        n_columns=cnp.PyArray_DIM(array, 1),
        row_stride=cnp.PyArray_STRIDE(array, 0),
        column_stride=cnp.PyArray_STRIDE(array, 1),
    )


cdef inline void* vector_data(cnp.ndarray array, int kind, Py_ssize_t least_size) except? NULL:
    """The data of a contiguous array, or NULL for None."""
    if array is None:
        return NULL
    if not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind)
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_SIZE(array) >= least_size
    ):
        raise ValueError(f"Expected a contiguous array of {least_size} or more, of NumPy type number {kind}.")
    return cnp.PyArray_DATA(array)


cdef inline SparseMatrix sparse_matrix_of(table) except *:
    cdef cnp.ndarray data = table.data
    if not is_readable(data):
        raise ValueError("Expected sparse rows of a type that rows are stored in.")
    return SparseMatrix(
        indptr=<const int32_t*>vector_data(table.indptr, cnp.NPY_INT32, len(table) + 1),
        columns=<const int32_t*>vector_data(table.indices, cnp.NPY_INT32, len(data)),
        values=cnp.PyArray_BYTES(data),
        type=storage_type(cnp.PyArray_TYPE(data)),
        value_bytes=cnp.PyArray_ITEMSIZE(data),
    )
