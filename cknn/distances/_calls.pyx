"""The two things that users' distances need from C: a tight calling loop, and a look inside a capsule."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AsDouble
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

import numpy as np

cnp.import_array()


def call_on_pairs(function, queries, rows):
    """The matrix of function(query, row)."""
    cdef cnp.ndarray left = np.ascontiguousarray(queries, dtype=np.float64)
    cdef cnp.ndarray right = np.ascontiguousarray(rows, dtype=np.float64)
    cdef cnp.ndarray distances = np.empty((len(left), len(right)))
    cdef double *out = <double *>cnp.PyArray_DATA(distances)
    cdef Py_ssize_t n_rows = len(right)
    cdef Py_ssize_t query, row
    for query in range(len(left)):
        for row in range(n_rows):
            # Each call gets its own copies, so it may change or keep them.
            out[query * n_rows + row] = as_distance(function(copy_row(left, query), copy_row(right, row)))
            PyErr_CheckSignals()
    return distances


cdef inline object copy_row(cnp.ndarray table, Py_ssize_t row):
    cdef cnp.npy_intp width = cnp.PyArray_DIM(table, 1)
    cdef cnp.ndarray copy = cnp.PyArray_SimpleNew(1, &width, cnp.NPY_FLOAT64)
    memcpy(cnp.PyArray_DATA(copy), <double *>cnp.PyArray_DATA(table) + row * width, width * sizeof(double))
    return copy


cdef inline double as_distance(result) except? -1:
    if isinstance(result, float):
        return PyFloat_AsDouble(result)
    if isinstance(result, cnp.ndarray) and result.size == 1:
        result = result.item()
    if isinstance(result, cnp.ndarray):
        raise ValueError(
            f"metric must return one number for a pair of rows, but returned the shape {result.shape}. "
            "For a function of two blocks of rows, use cknn.distances.vectorized."
        )
    if isinstance(result, (complex, np.complexfloating, str, bytes)) or not hasattr(result, "__float__"):
        raise TypeError(f"metric must return a real number, but returned {result!r:.60}.")
    return PyFloat_AsDouble(result)


def open_capsule(capsule):
    """The name of a capsule, the address that it holds and the address of its context."""
    cdef const char *name = PyCapsule_GetName(capsule)
    return (
        name.decode("utf-8", "replace") if name != NULL else "",
        <uintptr_t>PyCapsule_GetPointer(capsule, name),
        <uintptr_t>PyCapsule_GetContext(capsule),
    )
