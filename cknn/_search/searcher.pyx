"""Run queries through the segments of an index, a block at a time, on the calling thread."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memcpy

from cknn._search.call cimport Call, Request, position_of, prefetch
from cknn._search.levels cimport Level
from cknn._search.metric cimport Metric
from cknn._search.nearest cimport make_room, offer, reset
from cknn._search.segments cimport Segment
from cknn._search.structs cimport PARTY, Nearest, Part, Search
from cknn._search.unfiltered cimport measure_all
from cknn._search.views cimport matrix_of, readable, vector_data
from cknn._search.workspace cimport Cancellation, open_workspace, out_of_memory

cnp.import_array()

cdef enum:
    RADIUS_BLOCK = 64


cdef inline cnp.ndarray empty_matrix(Py_ssize_t n_rows, Py_ssize_t n_columns, int kind):
    cdef cnp.npy_intp shape[2]
    shape[0] = n_rows
    shape[1] = n_columns
    return cnp.PyArray_EMPTY(2, shape, kind, 0)


cdef inline void write_nearest(
    const Nearest* nearest, Py_ssize_t count, double* distances, Py_ssize_t* rows
) noexcept nogil:
    """Write `count` pairs, padded with (inf, -1). `distances` may be NULL."""
    cdef Py_ssize_t item
    for item in range(count):
        rows[item] = <Py_ssize_t>nearest.rows[item] if item < nearest.size else -1
        if distances != NULL:
            distances[item] = nearest.distances[item] if item < nearest.size else INFINITY


cdef inline void prefetch_pairs(
    const double* distances, const Py_ssize_t* rows, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    prefetch(rows + first)
    prefetch(rows + first + count - 1)
    if distances != NULL:
        prefetch(distances + first)
        prefetch(distances + first + count - 1)


@cython.final
cdef class Searcher:
    """The segments of one index, numbered in order."""

    cdef Metric metric
    cdef Level level
    cdef tuple segments
    cdef Part* parts
    cdef Search* searches
    cdef Py_ssize_t n_parts, n_rows, block_size

    def __cinit__(self, tuple segments):
        cdef Segment segment = segments[0]
        cdef Py_ssize_t number
        self.metric = segment.metric
        self.level = segment.level
        self.segments = segments
        self.n_parts = len(segments)
        self.parts = <Part*>PyMem_RawMalloc(self.n_parts * (sizeof(Part) + sizeof(Search)))
        if self.parts == NULL:
            out_of_memory()
        self.searches = <Search*>(self.parts + self.n_parts)
        for number, segment in enumerate(segments):
            self.parts[number] = segment.part
            self.parts[number].first_row = self.n_rows
            self.searches[number] = segment.search
            self.n_rows += segment.part.rows.n_rows
            self.block_size = max(self.block_size, segment.block_size)

    def __dealloc__(self):
        PyMem_RawFree(self.parts)

    cdef Call open_call(
        self, cnp.ndarray queries, Py_ssize_t k, cnp.ndarray positions, Cancellation cancellation
    ):
        cdef Call call = Call.__new__(Call)
        call.table = readable(queries)
        call.request.queries = matrix_of(call.table)
        if call.request.queries.n_columns != self.metric.distance.n_features:
            raise ValueError(f"X has {queries.shape[1]} features, but {self.metric.n_features} are expected.")
        call.request.count = call.request.queries.n_rows if positions is None else cnp.PyArray_SIZE(positions)
        call.request.positions = <const Py_ssize_t*>vector_data(positions, cnp.NPY_INTP, 0)
        open_workspace(&call.workspace, &self.level.kernels, &self.metric.distance, cancellation)
        call.allocate_block(self.block_size if k else min(self.block_size, <Py_ssize_t>RADIUS_BLOCK), k)
        return call

    cdef int search_block(self, Call call, Py_ssize_t start) except -1 nogil:
        cdef Py_ssize_t number, item
        call.load_block(start)
        for number in range(self.n_parts):
            for item in range(call.block.size):
                call.block.pointers[item] = call.block.queries + item
            self.searches[number](&call.workspace, self.parts + number, call.block.pointers, call.block.size)
        for item in range(call.block.size):
            if not call.block.queries[item].nearest.is_sorted:
                call.workspace.kernels.settle(&call.workspace, &call.block.queries[item].nearest)
        return 0

    def nearest(
        self,
        cnp.ndarray queries not None,
        Py_ssize_t k,
        cnp.ndarray skip=None,
        cnp.ndarray excluded=None,
        cnp.ndarray radius=None,
        cnp.ndarray after_row=None,
        *,
        cnp.ndarray positions=None,
        Py_ssize_t first_number=0,
        tuple out=None,
        Cancellation cancellation=None,
    ):
        """The k nearest rows to each query, or to those at `positions`. See Index.nearest.

        `out` is a pair of arrays with a row for every query, the first of which may be None.
        """
        if k < 1:
            raise ValueError(f"Expected k >= 1, not {k}.")
        cdef Call call = self.open_call(queries, k, positions, cancellation)
        cdef Request* request = &call.request
        cdef Py_ssize_t n_queries = request.queries.n_rows
        request.first_number = first_number
        request.skip = <const Py_ssize_t*>vector_data(skip, cnp.NPY_INTP, n_queries)
        request.excluded = <const uint8_t*>vector_data(excluded, cnp.NPY_UINT8, self.n_rows)
        request.radius = <const double*>vector_data(radius, cnp.NPY_FLOAT64, n_queries)
        request.after_row = <const Py_ssize_t*>vector_data(after_row, cnp.NPY_INTP, n_queries)

        cdef bint scatters = out is not None
        if not scatters:
            n_queries = request.count
            out = empty_matrix(n_queries, k, cnp.NPY_FLOAT64), empty_matrix(n_queries, k, cnp.NPY_INTP)
        cdef double* distances = <double*>vector_data(out[0], cnp.NPY_FLOAT64, n_queries * k)
        cdef Py_ssize_t* rows = <Py_ssize_t*>vector_data(out[1], cnp.NPY_INTP, n_queries * k)
        cdef Py_ssize_t item, offset, start = 0
        with nogil:
            while start < request.count:
                if scatters:
                    for item in range(start, min(start + PARTY, request.count)):
                        prefetch_pairs(distances, rows, position_of(request, item) * k, min(k, 16))
                self.search_block(call, start)
                for item in range(call.block.size):
                    offset = k * (position_of(request, start + item) if scatters else start + item)
                    write_nearest(
                        &call.block.queries[item].nearest,
                        k,
                        distances + offset if distances else NULL,
                        rows + offset,
                    )
                start += call.block.size
        return out

    def within(
        self,
        cnp.ndarray queries not None,
        cnp.ndarray radius not None,
        cnp.ndarray skip,
        cnp.ndarray positions not None,
        Py_ssize_t first_number,
        cnp.ndarray counts not None,
        Py_ssize_t most_pairs,
        Cancellation cancellation,
    ):
        """The sorted lists of the queries at `positions`, end to end. Their lengths go into `counts`."""
        cdef Call call = self.open_call(queries, 0, positions, cancellation)
        cdef Request* request = &call.request
        cdef Py_ssize_t n_queries = request.queries.n_rows
        request.first_number = first_number
        request.skip = <const Py_ssize_t*>vector_data(skip, cnp.NPY_INTP, n_queries)
        request.radius = <const double*>vector_data(radius, cnp.NPY_FLOAT64, n_queries)
        cdef Py_ssize_t* lengths = <Py_ssize_t*>vector_data(counts, cnp.NPY_INTP, n_queries)
        cdef Py_ssize_t item, start = 0
        cdef Nearest* nearest
        cdef Nearest* found = &call.found
        call.workspace.spare_pairs = most_pairs
        with nogil:
            while start < request.count:
                self.search_block(call, start)
                for item in range(call.block.size):
                    nearest = &call.block.queries[item].nearest
                    lengths[position_of(request, start + item)] = nearest.size
                    while found.size + nearest.size > found.capacity:
                        make_room(&call.workspace, found)
                    write_nearest(
                        nearest,
                        nearest.size,
                        found.distances + found.size,
                        <Py_ssize_t*>found.rows + found.size,
                    )
                    found.size += nearest.size
                start += call.block.size
        distances, rows = np.empty(found.size), np.empty(found.size, np.intp)
        if found.size:
            memcpy(cnp.PyArray_DATA(distances), found.distances, found.size * sizeof(double))
            memcpy(cnp.PyArray_DATA(rows), found.rows, found.size * sizeof(Py_ssize_t))
        return distances, rows

    def work_of(self, cnp.ndarray queries not None, Py_ssize_t k):
        """The work that a search counts, per query."""
        cdef Call call = self.open_call(queries, k, None, None)
        cdef Py_ssize_t start = 0
        with nogil:
            while start < call.request.count:
                self.search_block(call, start)
                start += call.block.size
        return call.workspace.work / <double>call.request.count

    def measure_all(
        self,
        cnp.ndarray queries not None,
        Py_ssize_t first_number,
        cnp.ndarray out not None,
        Cancellation cancellation,
    ):
        """Write the distance from each query to each row of the only segment, a plain scan."""
        cdef Call call = self.open_call(queries, 0, None, cancellation)
        cdef double* distances = <double*>vector_data(out, cnp.NPY_FLOAT64, call.request.count * self.n_rows)
        cdef Py_ssize_t start = 0
        call.request.first_number = first_number
        with nogil:
            while start < call.request.count:
                call.load_block(start)
                measure_all(
                    &call.workspace,
                    self.parts,
                    call.block.pointers,
                    call.block.size,
                    distances + start * self.n_rows,
                )
                start += call.block.size


def keep_nearest(
    Level level, Metric any_metric, cnp.ndarray distances not None, cnp.ndarray rows not None, Py_ssize_t k
):
    """Of each line of (distance, row) candidates, the k least. Rows of -1 are passed over."""
    cdef Py_ssize_t n_lines = distances.shape[0], width = distances.shape[1]
    cdef const double* offered = <const double*>vector_data(distances, cnp.NPY_FLOAT64, 0)
    cdef const Py_ssize_t* offered_rows = <const Py_ssize_t*>vector_data(rows, cnp.NPY_INTP, n_lines * width)
    out = empty_matrix(n_lines, k, cnp.NPY_FLOAT64), empty_matrix(n_lines, k, cnp.NPY_INTP)
    cdef double* kept = <double*>cnp.PyArray_DATA(out[0])
    cdef Py_ssize_t* kept_rows = <Py_ssize_t*>cnp.PyArray_DATA(out[1])
    cdef Call call = Call.__new__(Call)
    open_workspace(&call.workspace, &level.kernels, &any_metric.distance, None)
    call.allocate_block(1, k)
    cdef Nearest* nearest = &call.block.queries.nearest
    cdef Py_ssize_t line, item
    with nogil:
        for line in range(n_lines):
            reset(nearest, INFINITY)
            for item in range(line * width, (line + 1) * width):
                offer(&call.workspace, nearest, offered[item], offered_rows[item])
            call.workspace.kernels.settle(&call.workspace, nearest)
            write_nearest(nearest, k, kept + line * k, kept_rows + line * k)
    return out
