"""What a search hands over."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject

from cknn._search.results.nearest cimport enlarge
from cknn._search.storage.views cimport vector_data

cnp.import_array()


@cython.no_gc
cdef class NeighbourLists:
    """The neighbours of some queries, a line for each, sorted by (distance, row).

    Line i of the flattened arrays runs from `offsets[i]` to `offsets[i + 1]`. Without offsets the arrays
    are matrices, padded with (inf, -1). `numbers` says which of the call's queries each line is, and None
    that they are 0, 1, 2... `source` finds further ties. Lists that travel without the training
    columns bring `voters` with an entry for each neighbour.
    """

    def __init__(self, distances, rows, offsets=None, numbers=None, source=None, voters=None):
        self.distances = distances
        self.rows = rows
        self.offsets = offsets
        self.numbers = numbers
        self.source = source
        self.voters = voters

    def __len__(self):
        return len(self.rows) if self.offsets is None else len(self.offsets) - 1

    @property
    def lines(self):
        """Where these queries are in an array with a line for each of the call's."""
        return slice(len(self)) if self.numbers is None else self.numbers

    def further_ties(self, lines, radius, after_row, k):
        """For the queries on these lines, lists of the next k rows at exactly `radius`."""
        numbers = lines if self.numbers is None else self.numbers[lines]
        return self.source.further_ties(numbers, radius, after_row, k)

    def split_into(self, cnp.ndarray out not None, cnp.ndarray values not None):
        """Make each query's item of an object array a view of its line of `distances` or `rows`."""
        cdef Py_ssize_t line, n_lines = len(self), item_size = cnp.PyArray_ITEMSIZE(values)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>vector_data(self.offsets, cnp.NPY_INTP, n_lines + 1)
        cdef const Py_ssize_t* numbers = <Py_ssize_t*>vector_data(self.numbers, cnp.NPY_INTP, n_lines)
        cdef PyObject** item
        cdef cnp.npy_intp length
        for line in range(n_lines):
            length = offsets[line + 1] - offsets[line]
            view = cnp.PyArray_SimpleNewFromData(
                1, &length, cnp.PyArray_TYPE(values), cnp.PyArray_BYTES(values) + offsets[line] * item_size
            )
            cnp.set_array_base(view, values)
            item = <PyObject**>cnp.PyArray_DATA(out) + (numbers[line] if numbers else line)
            Py_INCREF(view)
            Py_XDECREF(item[0])
            item[0] = <PyObject*>view

    def copy_into(self, cnp.ndarray starts not None, cnp.ndarray rows not None, cnp.ndarray distances):
        """Copy each query's line to its start in the arrays of a graph, whose rows may be 32-bit."""
        cdef Py_ssize_t line, entry, shift, n_lines = len(self)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>vector_data(self.offsets, cnp.NPY_INTP, n_lines + 1)
        cdef const Py_ssize_t* numbers = <Py_ssize_t*>vector_data(self.numbers, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* start = <Py_ssize_t*>vector_data(starts, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* found_rows = <Py_ssize_t*>cnp.PyArray_DATA(self.rows)
        cdef const double* found_distances = <double*>cnp.PyArray_DATA(self.distances)
        cdef double* distance_data = <double*>vector_data(distances, cnp.NPY_FLOAT64, len(rows))
        cdef bint is_narrow = cnp.PyArray_ITEMSIZE(rows) == 4
        with nogil:
            for line in range(n_lines):
                shift = start[numbers[line] if numbers else line] - offsets[line]
                for entry in range(offsets[line], offsets[line + 1]):
                    if is_narrow:
                        (<cnp.int32_t*>cnp.PyArray_DATA(rows))[entry + shift] = found_rows[entry]
                    else:
                        (<cnp.int64_t*>cnp.PyArray_DATA(rows))[entry + shift] = found_rows[entry]
                    if distance_data != NULL:
                        distance_data[entry + shift] = found_distances[entry]

    def copy_pairs_into(self, cnp.ndarray starts not None, cnp.ndarray pairs not None):
        """Copy each query's line to its start in a matrix of (query, row)."""
        cdef Py_ssize_t line, entry, number, n_lines = len(self)
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>vector_data(self.offsets, cnp.NPY_INTP, n_lines + 1)
        cdef const Py_ssize_t* numbers = <Py_ssize_t*>vector_data(self.numbers, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* start = <Py_ssize_t*>vector_data(starts, cnp.NPY_INTP, n_lines)
        cdef const Py_ssize_t* rows = <Py_ssize_t*>cnp.PyArray_DATA(self.rows)
        cdef Py_ssize_t* pair_data = <Py_ssize_t*>vector_data(pairs, cnp.NPY_INTP, 2 * offsets[n_lines])
        cdef Py_ssize_t* pair
        with nogil:
            for line in range(n_lines):
                number = numbers[line] if numbers else line
                pair = pair_data + 2 * start[number]
                for entry in range(offsets[line], offsets[line + 1]):
                    pair[0], pair[1] = number, rows[entry]
                    pair += 2


@cython.final
cdef class Allocation:
    cdef void* memory

    def __dealloc__(self):
        PyMem_RawFree(self.memory)


cdef cnp.ndarray adopted(double** values, cnp.npy_intp size, int type_number):
    """An array that takes this memory over, less what it has to spare."""
    cdef Allocation owner = Allocation()
    enlarge(values, size)
    owner.memory, values[0] = values[0], NULL
    array = cnp.PyArray_SimpleNewFromData(1, &size, type_number, owner.memory)
    cnp.set_array_base(array, owner)
    return array
