"""Count multi-label targets from their entries, the cells that hold a 1.

Entries come as in a CSR matrix: int32 `starts` for the rows, from 0, and the int32 column of each. A block of
rows marks the truth's cells in a small table, and then looks up the prediction's. No loop runs over just one
row's entries, as its length would be mispredicted.
"""

cimport numpy as cnp
from libc.stdint cimport UINT16_MAX, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from cknn._inputs._arrays cimport doubles, new_vector

import numpy as np

cnp.import_array()

cdef enum:
    MARKED_CELLS = 1 << 12  # a block has about this many cells, so that their marks stay in the cache
    LEAST_BLOCK_ROWS = 128
    MOST_MARKED_CELLS = 1 << 20  # overrules that, as long as one row fits
    POOLED_COUNTS = 16  # rows with fewer labels than this are pooled

cdef enum Mode:
    COUNT_LABELS
    WEIGH_LABELS
    COUNT_HITS  # of each row

cdef struct Side:
    const int32_t *starts
    const int32_t *columns
    int32_t *openers  # for each entry of a block: the row that it opens, or else an earlier row

cdef struct Line:
    double tp, support, predicted, weight

cdef struct Block:
    Py_ssize_t start, stop, n_labels, n_cells
    uint16_t *marks  # for each cell: `stamp` if the truth has it, `stamp + 1` once the prediction has
    uint32_t stamp  # rises from block to block, which spares clearing the marks
    const double *weights
    void *sums  # by label: hits, true entries, and wrong predictions. By row: hits
    int32_t *hits_before  # each entry of the block


cdef inline int32_t *integers(cnp.ndarray array) noexcept:
    return <int32_t *>cnp.PyArray_DATA(array)


def entries_of(cnp.ndarray cells not None, Py_ssize_t n_labels):
    """(starts, columns) for the contiguous boolean cells of some rows."""
    cdef Py_ssize_t row, column, count = 0, n_rows = cells.shape[0] // n_labels
    cdef const uint8_t *cell = <uint8_t *>cnp.PyArray_DATA(cells)
    starts, columns = new_vector(n_rows + 1, cnp.NPY_INT32), new_vector(cells.shape[0], cnp.NPY_INT32)
    cdef int32_t *start_of_row = integers(starts)
    cdef int32_t *found = integers(columns)
    with nogil:
        for row in range(n_rows):
            start_of_row[row] = <int32_t>count
            for column in range(n_labels):
                found[count] = <int32_t>column
                count += cell[row * n_labels + column]
        start_of_row[n_rows] = <int32_t>count
    return starts, columns[:count]


cdef bint is_sound(Side side, Py_ssize_t n_rows, Py_ssize_t count, uint32_t n_labels) noexcept nogil:
    cdef Py_ssize_t row, entry
    cdef uint32_t faults = side.starts[0] != 0 or side.starts[n_rows] != count
    for row in range(n_rows):
        faults |= side.starts[row] > side.starts[row + 1]
    for entry in range(count):
        faults |= <uint32_t>side.columns[entry] >= n_labels
    return not faults


cdef inline bint mark_side(Side side, Block block, bint is_truth, Mode mode) noexcept nogil:
    """Mark and count one side's entries in a block; False if one is repeated."""
    cdef Py_ssize_t first = side.starts[block.start], count = side.starts[block.stop] - first
    cdef Py_ssize_t entry, slot, column, row
    cdef uint32_t mark, own = block.stamp + (not is_truth), repeats = 0, hits = 0
    cdef uint16_t *cell
    if count > block.n_cells:
        return False
    for row in range(block.start, block.stop):
        side.openers[side.starts[row] - first] = <int32_t>row
    row = block.start
    for entry in range(count):
        row = max(row, <Py_ssize_t>side.openers[entry])
        column = side.columns[first + entry]
        cell = block.marks + (row - block.start) * block.n_labels + column
        mark = cell[0]
        cell[0] = <uint16_t>own
        repeats |= mark == own
        slot = 3 * column + (1 if is_truth else 2 * (mark != block.stamp))
        if mode == COUNT_LABELS:
            (<int32_t *>block.sums)[slot] += 1
        elif mode == WEIGH_LABELS:
            (<double *>block.sums)[slot] += block.weights[row]
        elif not is_truth:
            hits += mark == block.stamp
            block.hits_before[entry + 1] = hits
    if mode == COUNT_HITS and not is_truth:
        for row in range(block.start, block.stop):
            hits = block.hits_before[side.starts[row + 1] - first]
            (<int32_t *>block.sums)[row] = hits - block.hits_before[side.starts[row] - first]
    return not repeats


cdef inline bint mark_all(Side truth, Side guess, Block block, Py_ssize_t n_rows, Mode mode) noexcept nogil:
    while block.stop < n_rows:
        block.start, block.stop = block.stop, min(block.stop + block.n_cells // block.n_labels, n_rows)
        block.stamp += 2
        if block.stamp > UINT16_MAX:
            memset(block.marks, 0, block.n_cells * sizeof(uint16_t))
            block.stamp = 2
        if not (mark_side(truth, block, True, mode) and mark_side(guess, block, False, mode)):
            return False
    return True


cdef cnp.ndarray fill(cnp.ndarray sums, tuple truth, tuple prediction, Block block, Mode mode):
    """`sums` filled in; None if an entry is repeated."""
    cdef Py_ssize_t n_rows = len(truth[0]) - 1, n_true = len(truth[1]), n_predicted = len(prediction[1])
    cdef Py_ssize_t block_rows = min(<Py_ssize_t>LEAST_BLOCK_ROWS, MOST_MARKED_CELLS // block.n_labels + 1)
    block.n_cells = min(max(block_rows, MARKED_CELLS // block.n_labels), n_rows) * block.n_labels
    cdef Py_ssize_t room = min(block.n_cells, max(n_true, n_predicted)) + 1
    marks, scratch = np.zeros(block.n_cells, np.uint16), np.zeros(3 * room, np.int32)
    block.start = block.stop = block.stamp = 0
    block.marks = <uint16_t *>cnp.PyArray_DATA(marks)
    block.sums = cnp.PyArray_DATA(sums)
    block.hits_before = integers(scratch)
    cdef Side actual = Side(integers(truth[0]), integers(truth[1]), block.hits_before + room)
    cdef Side guess = Side(integers(prediction[0]), integers(prediction[1]), block.hits_before + 2 * room)
    cdef uint32_t width = block.n_labels
    cdef bint is_distinct
    with nogil:
        if not (is_sound(actual, n_rows, n_true, width) and is_sound(guess, n_rows, n_predicted, width)):
            raise ValueError("A sparse target is malformed: its indptr or its indices are out of range.")
        # A constant mode gives each its own loop.
        if mode == COUNT_LABELS:
            is_distinct = mark_all(actual, guess, block, n_rows, COUNT_LABELS)
        elif mode == WEIGH_LABELS:
            is_distinct = mark_all(actual, guess, block, n_rows, WEIGH_LABELS)
        else:
            is_distinct = mark_all(actual, guess, block, n_rows, COUNT_HITS)
    return sums if is_distinct else None


def count_labels(tuple truth, tuple prediction, Py_ssize_t n_labels, cnp.ndarray weights):
    """A line for each label: its tp, its support and its fp. None if an entry is repeated."""
    cdef Block block
    block.n_labels = n_labels
    if weights is None:
        return fill(np.zeros((n_labels, 3), np.int32), truth, prediction, block, COUNT_LABELS)
    block.weights = doubles(weights)
    return fill(np.zeros((n_labels, 3)), truth, prediction, block, WEIGH_LABELS)


def count_hits(tuple truth, tuple prediction, Py_ssize_t n_labels):
    """For each row, how many labels both sides have. None if an entry is repeated."""
    cdef Block block
    block.n_labels = n_labels
    return fill(new_vector(len(truth[0]) - 1, cnp.NPY_INT32), truth, prediction, block, COUNT_HITS)


def pool_rows(cnp.ndarray hits, cnp.ndarray true_starts, cnp.ndarray predicted_starts, cnp.ndarray weights):
    """Four lines: the rows' tp, support, predicted and weight. Alike rows become one, or none at weight 0."""
    cdef const int32_t *tp = integers(hits)
    cdef const int32_t *true_start = integers(true_starts)
    cdef const int32_t *predicted_start = integers(predicted_starts)
    cdef const double *weight_of_row = NULL if weights is None else <double *>cnp.PyArray_DATA(weights)
    cdef Py_ssize_t row, support, predicted, cell, n_lines = 0
    cdef cnp.ndarray pooled = np.zeros((POOLED_COUNTS,) * 3), lines = np.empty((hits.shape[0], 4))
    cdef double *sums = doubles(pooled)
    cdef Line *line = <Line *>cnp.PyArray_DATA(lines)
    cdef double weight
    with nogil:
        for row in range(hits.shape[0]):
            weight = 1.0 if weight_of_row == NULL else weight_of_row[row]
            support = true_start[row + 1] - true_start[row]
            predicted = predicted_start[row + 1] - predicted_start[row]
            if support | predicted < POOLED_COUNTS:
                sums[(tp[row] * POOLED_COUNTS + support) * POOLED_COUNTS + predicted] += weight
            elif weight:
                line[n_lines] = Line(tp[row], support, predicted, weight)
                n_lines += 1
        for cell in range(POOLED_COUNTS * POOLED_COUNTS * POOLED_COUNTS):
            if sums[cell]:
                support, predicted = cell // POOLED_COUNTS % POOLED_COUNTS, cell % POOLED_COUNTS
                line[n_lines] = Line(cell // POOLED_COUNTS // POOLED_COUNTS, support, predicted, sums[cell])
                n_lines += 1
    return lines[:n_lines].T.copy()
