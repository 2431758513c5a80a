"""Arrays whose dtype is known only at run time, as that of a user's labels is."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int rank, cnp.npy_intp *shape, cnp.dtype dtype, bint fortran)


cdef inline void copy_item(
    char *target, Py_ssize_t to, const char *source, Py_ssize_t at, Py_ssize_t size
) noexcept nogil:
    """The usual sizes are spelt out, so that each compiles to one move and not to a call."""
    if size == 1:
        target[to] = source[at]
    elif size == 8:
        memcpy(target + to * 8, source + at * 8, 8)
    else:
        memcpy(target + to * size, source + at * size, size)


cdef inline bint holds_objects(cnp.ndarray array) noexcept:
    """Whether items refer to memory elsewhere, as objects and StringDType do, so bytes cannot be copied."""
    return array.descr.kind == b"O" or array.descr.kind == b"T"


cdef inline cnp.ndarray empty_like_type(cnp.ndarray model, int rank, cnp.npy_intp *shape):
    cdef cnp.dtype dtype = model.descr
    Py_INCREF(dtype)  # PyArray_Empty takes this reference over
    return PyArray_Empty(rank, shape, dtype, False)
