"""Rows as Python's lists and sets, which SciPy's tree returns. A row's integer is made once, and shared."""

cimport cython
cimport numpy as cnp
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject

from cknn._search.query.lists cimport NeighbourLists
from cknn._search.storage.views cimport vector_data

import numpy as np

cnp.import_array()

cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()
    void PyObject_GC_UnTrack(void* item)

cdef enum:
    # At most, so that a short call does not pay for a table of every row.
    SLOTS_PER_QUERY = 64


@cython.final
cdef class Boxer:
    """Keeps the integer last made for each value of a row's low bits."""

    cdef cnp.ndarray row_array
    cdef list integers
    cdef Py_ssize_t* rows
    cdef Py_ssize_t mask

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_queries):
        cdef Py_ssize_t size = 1 << int(min(n_rows, SLOTS_PER_QUERY * n_queries)).bit_length()
        self.row_array, self.integers, self.mask = np.full(size, -1, np.intp), [None] * size, size - 1
        self.rows = <Py_ssize_t*>cnp.PyArray_DATA(self.row_array)

    cdef inline object boxed(self, Py_ssize_t row):
        cdef Py_ssize_t slot = row & self.mask
        if self.rows[slot] != row:
            self.integers[slot] = row
            self.rows[slot] = row
        return self.integers[slot]

    cdef list as_list(self, const Py_ssize_t* rows, Py_ssize_t count):
        cdef list found = PyList_New(count)
        cdef Py_ssize_t entry
        for entry in range(count):
            integer = self.boxed(rows[entry])
            Py_INCREF(integer)
            PyList_SET_ITEM(found, entry, integer)
        return found

    def write_lists(self, cnp.ndarray out not None, NeighbourLists lists not None):
        """Make each query's item of an object array a list of its rows."""
        cdef Py_ssize_t line, n_lines = len(lists)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>vector_data(lists.offsets, cnp.NPY_INTP, n_lines + 1)
        cdef const Py_ssize_t* numbers = <Py_ssize_t*>vector_data(lists.numbers, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* rows = <Py_ssize_t*>vector_data(lists.rows, cnp.NPY_INTP, offsets[n_lines])
        cdef PyObject** item
        # The collector would go through the new lists again and again. No Python code runs in between.
        cdef bint was_collecting = PyGC_Disable()
        try:
            for line in range(n_lines):
                found = self.as_list(rows + offsets[line], offsets[line + 1] - offsets[line])
                item = <PyObject**>cnp.PyArray_DATA(out) + (numbers[line] if numbers else line)
                Py_INCREF(found)
                Py_XDECREF(item[0])
                item[0] = <PyObject*>found
        finally:
            if was_collecting:
                PyGC_Enable()

    def add_pairs(self, set out not None, NeighbourLists lists not None):
        """Add (query, row) for each row of each list."""
        cdef Py_ssize_t line, entry, n_lines = len(lists)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>vector_data(lists.offsets, cnp.NPY_INTP, n_lines + 1)
        cdef const Py_ssize_t* numbers = <Py_ssize_t*>vector_data(lists.numbers, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* rows = <Py_ssize_t*>vector_data(lists.rows, cnp.NPY_INTP, offsets[n_lines])
        for line in range(n_lines):
            query = self.boxed(numbers[line] if numbers else line)
            for entry in range(offsets[line], offsets[line + 1]):
                pair = (query, self.boxed(rows[entry]))
                PyObject_GC_UnTrack(<void*>pair)  # as the collector would, on finding only integers
                out.add(pair)
