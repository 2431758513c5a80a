"""Radius searches of one KD-tree that need no distances: counts, and rows in ascending order."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, is_allowed, is_mapped
from cknn._search.query.lists cimport NeighbourLists
from cknn._search.query.request cimport Request
from cknn._search.storage.rows cimport PADDING, Matrix, copy_row
from cknn._search.storage.views cimport matrix_of, readable, vector_data
from cknn._search.tree.ball cimport Ball, FillBall, mark_words
from cknn._search.tree.segment cimport TreeSegment
from cknn._search.workspace cimport Cancellation, Scratch, reserve, scratch_for

from cknn._search.simd.levels import kernel
from cknn._search.storage.bad_values import refuse_values

cnp.import_array()

cdef enum:
    HANDED_ROWS = 1 << 16
    ROW_PADDING = 16  # sorting reads whole groups


def balls_of(tuple segments):
    """`Balls` if these segments suit it, and otherwise None."""
    if len(segments) > 1 or not isinstance(segments[0], TreeSegment):
        return None
    cdef TreeSegment tree = segments[0]
    cdef const Distance* distance = &tree.metric.distance
    if is_mapped(distance) or distance.scales != NULL or distance.to_radius != NULL:
        return None
    if tree.view.rows_in_leaf_order and distance.norm in (SQUARES, ABSOLUTES, LARGEST):
        return Balls(tree)
    return None


@cython.final
cdef class Balls:
    """A searcher for `Schedule`, which heeds nothing of a request but its radius.

    Its lists have no distances, and no rows either if it `counts_only`. With `later_only`, query i gets
    only the rows after i.
    """

    cdef readonly tuple segments
    cdef public bint counts_only, later_only
    cdef TreeSegment tree
    cdef FillBall fill_ball

    def __init__(self, TreeSegment tree not None):
        self.tree, self.segments = tree, (tree,)
        variant = kernel(tree.metric.level, "tree.balls_simd", 8 * tree.columns.itemsize)
        variant.install(<size_t>&self.fill_ball)

    def search_chunk(
        self, queries, Request request, consume, cnp.ndarray places=None, Py_ssize_t first_number=0,
        Cancellation cancellation=None,
    ):
        cdef cnp.ndarray table = readable(queries)
        cdef Matrix matrix = matrix_of(table)
        cdef Scratch scratch = scratch_for(&self.tree.metric.distance, cancellation)
        cdef Py_ssize_t n_rows = self.tree.view.rows.n_rows
        cdef cnp.ndarray numbers = first_number + (np.arange(matrix.n_rows) if places is None else places)
        cdef const Py_ssize_t* number_data = <Py_ssize_t*>vector_data(numbers, cnp.NPY_INTP, 0)
        cdef Py_ssize_t number, item = 0, first = 0, count = len(numbers)
        cdef bint has_own_radii = cnp.PyArray_NDIM(request.radius), allowed = True
        cdef const double* radii = <double*>vector_data(
            request.radius, cnp.NPY_FLOAT64, (first_number + matrix.n_rows) * has_own_radii
        )
        cdef cnp.ndarray ends = np.zeros(count + 1, np.intp), rows = None, marks = None
        cdef Py_ssize_t* end_data = <Py_ssize_t*>cnp.PyArray_DATA(ends)
        cdef int32_t* row_data = NULL
        cdef Ball ball
        if matrix.n_columns != self.tree.view.rows.n_columns:
            raise ValueError(f"X has {matrix.n_columns} features, and the tree another number.")
        ball.rows = NULL
        ball.query.at.values = ball.query.at.point = <double*>reserve(
            &scratch.workspace.queries, (matrix.n_columns + PADDING) * sizeof(double)
        )
        if not self.counts_only:
            rows = np.empty(HANDED_ROWS + n_rows + ROW_PADDING, np.int32)
            marks = np.zeros(mark_words(n_rows), np.uintc)
            row_data, ball.marks = <int32_t*>cnp.PyArray_DATA(rows), <unsigned*>cnp.PyArray_DATA(marks)
        while first < count:
            with nogil:
                while item < count and (row_data == NULL or end_data[item] - end_data[first] < HANDED_ROWS):
                    number = ball.query.number = number_data[item]
                    copy_row(&matrix, number - first_number, ball.query.at.values)
                    allowed = is_allowed(scratch.workspace.distance, ball.query.at.values)
                    if not allowed:
                        break
                    ball.radius = radii[number * has_own_radii]
                    ball.first_row = (number + 1) * self.later_only
                    if row_data != NULL:
                        ball.rows = row_data + end_data[item] - end_data[first]
                    self.fill_ball(&scratch.workspace, &self.tree.view, &ball)
                    end_data[item + 1] = end_data[item] + ball.count
                    item += 1
            if not allowed:
                refuse_values(table, first_number, self.tree.metric)
            found = None if rows is None else rows[: end_data[item] - end_data[first]].astype(np.intp)
            offsets = ends[first : item + 1] - end_data[first]
            consume(NeighbourLists(None, found, offsets, numbers[first:item]))
            first = item
            PyErr_CheckSignals()
