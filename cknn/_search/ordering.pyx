"""Put queries in leaf order, and their variable-length results back in the caller's."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from cknn._search.views cimport vector_data

cnp.import_array()


def order_by(cnp.ndarray keys not None, Py_ssize_t largest, int shift):
    """A stable argsort of `keys >> shift` by counting, for keys from 0 to `largest`."""
    cdef Py_ssize_t item, count = len(keys), n_buckets = (largest >> shift) + 1
    cdef const int* key = <const int*>vector_data(keys, cnp.NPY_INT, count)
    order, bucket_starts = np.empty(count, np.intp), np.zeros(n_buckets + 1, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(order)
    cdef Py_ssize_t* starts = <Py_ssize_t*>cnp.PyArray_DATA(bucket_starts)
    with nogil:
        for item in range(count):
            starts[(key[item] >> shift) + 1] += 1
        for item in range(n_buckets):
            starts[item + 1] += starts[item]
        for item in range(count):
            out[starts[key[item] >> shift]] = item
            starts[key[item] >> shift] += 1
    return order


def scatter_lists(
    cnp.ndarray lists not None,
    cnp.ndarray positions not None,
    cnp.ndarray offsets not None,
    cnp.ndarray out not None,
):
    """Copy lists that lie end to end, so that the one for position i lands at offsets[i] in `out`."""
    cdef Py_ssize_t item, size, count = len(positions), item_bytes = out.itemsize
    cdef const Py_ssize_t* position = <const Py_ssize_t*>vector_data(positions, cnp.NPY_INTP, count)
    cdef const Py_ssize_t* offset = <const Py_ssize_t*>vector_data(offsets, cnp.NPY_INTP, count + 1)
    cdef const char* source = <const char*>cnp.PyArray_DATA(lists)
    cdef char* target = <char*>cnp.PyArray_DATA(out)
    with nogil:
        for item in range(count):
            size = (offset[position[item] + 1] - offset[position[item]]) * item_bytes
            memcpy(target + offset[position[item]] * item_bytes, source, size)
            source += size
