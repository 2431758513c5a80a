"""Arrays laid out as the kernels need them."""

import numpy as np

cimport numpy as cnp

cnp.import_array()

cdef enum:
    CACHE_LINE = 64
    # Kernels read whole vectors, and so up to this far past an array's end.
    PADDING_BYTES = 512
    LONGEST_OVERRUN = 32  # of a column, in rows

# For the Python modules. A plain assignment would name the C constant.
globals().update(LONGEST_OVERRUN=LONGEST_OVERRUN)


def aligned(tuple shape, dtype):
    """An empty array that starts on a cache line and is followed by padding."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    memory = np.empty(size + CACHE_LINE + PADDING_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -<size_t>cnp.PyArray_DATA(memory) % CACHE_LINE)


def aligned_columns(Py_ssize_t n_rows, Py_ssize_t width, dtype):
    """An empty column-major array, with finite values wherever a vector can overrun a column."""
    cdef Py_ssize_t per_line = CACHE_LINE // np.dtype(dtype).itemsize
    # An odd number of lines keeps the columns from competing for the same cache sets.
    cdef Py_ssize_t n_lines = ((n_rows + LONGEST_OVERRUN - 1) // per_line + 1) | 1
    columns = aligned((width, n_lines * per_line), dtype)
    columns[:, n_rows:] = 0
    return columns.T[:n_rows]
