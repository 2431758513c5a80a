# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Keep the k least of each line of a matrix in cknn's nearest set, in either of its two ways."""

import numpy as np

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.string cimport memset

from cknn._search.distance.metric cimport Metric
from cknn._search.results.heap cimport begin_heap, offer_every_row
from cknn._search.results.nearest cimport (
    LIST_PADDING, VERIFY_BATCH, Nearest, SortKernels, capacity_for, offer_many, reset, settle,
)
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.workspace cimport Scratch, scratch_for

from cknn._search.simd.levels import kernel


def kth_least(const double[:, ::1] lines, Py_ssize_t k, bint by_heap):
    cdef Metric metric = Metric("euclidean", 1)
    cdef Scratch scratch = scratch_for(&metric.distance, None)
    cdef double[:, ::1] pairs = np.zeros((2, capacity_for(k) + LIST_PADDING))
    cdef Py_ssize_t[::1] rows = np.arange(lines.shape[1], dtype=np.intp)
    cdef Py_ssize_t line, start, count
    cdef SortKernels sorting
    cdef Nearest nearest
    cdef SegmentView segment
    kernel(metric.level, "results.sort_simd", 64).install(<size_t>&sorting)
    kernel(metric.level, "results.short_sort_simd", 32).install(<size_t>&sorting)
    memset(&segment, 0, sizeof(SegmentView))
    segment.rows.n_rows = PY_SSIZE_T_MAX  # so that the heap is used however few are offered
    memset(&nearest, 0, sizeof(Nearest))
    nearest.distances, nearest.rows, nearest.sorting = &pairs[0, 0], &pairs[1, 0], &sorting
    nearest.k, nearest.capacity = k, capacity_for(k)
    found = []
    for line in range(lines.shape[0]):
        reset(&nearest, INFINITY)
        if by_heap:
            begin_heap(&scratch.workspace, &nearest, &segment)
        for start in range(0, lines.shape[1], VERIFY_BATCH):
            count = min(lines.shape[1] - start, <Py_ssize_t>VERIFY_BATCH)
            if by_heap:
                offer_every_row(&scratch.workspace, &nearest, &segment, start, &lines[line, start], count)
            else:
                offer_many(&scratch.workspace, &nearest, &lines[line, start], &rows[start], count)
        settle(&scratch.workspace, &nearest)
        found.append(nearest.distances[k - 1])
    return found
