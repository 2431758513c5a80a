"""Cut one flat array into an object array of lists, as `radius_neighbors` returns them."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject

import numpy as np

cnp.import_array()

cdef enum:
    LISTS_BETWEEN_SIGNAL_CHECKS = 4096


def split_at(cnp.ndarray values not None, cnp.ndarray offsets not None):
    """An object array whose item i is the view `values[offsets[i]:offsets[i + 1]]`."""
    values = np.ascontiguousarray(values)
    offsets = np.ascontiguousarray(offsets, np.intp)
    cdef cnp.ndarray lists = np.empty(len(offsets) - 1, object)
    cdef PyObject **items = <PyObject **>cnp.PyArray_DATA(lists)
    cdef const Py_ssize_t *starts = <Py_ssize_t *>cnp.PyArray_DATA(offsets)
    cdef char *data = <char *>cnp.PyArray_DATA(values)
    cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(values)
    cdef int type_number = cnp.PyArray_TYPE(values)
    cdef cnp.npy_intp length
    cdef Py_ssize_t i
    for i in range(len(lists)):
        length = starts[i + 1] - starts[i]
        view = cnp.PyArray_SimpleNewFromData(1, &length, type_number, data + starts[i] * item_size)
        cnp.set_array_base(view, values)
        Py_INCREF(view)
        Py_XDECREF(items[i])
        items[i] = <PyObject *>view
        if i % LISTS_BETWEEN_SIGNAL_CHECKS == 0:
            PyErr_CheckSignals()
    return lists
