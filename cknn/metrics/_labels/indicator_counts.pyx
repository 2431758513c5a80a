"""Count multi-label targets from their entries, the cells that hold a 1.

Entries come as in a CSR matrix: int32 `starts` for the rows, from 0, and the int32 column of each. Results
are margins, as in `pair_counts`. No loop runs over one row's entries, as its length would be mispredicted.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint32_t

from cknn._inputs._arrays cimport doubles, new_vector
from cknn.metrics._hints cimport zero_or_one

import numpy as np

cnp.import_array()

cdef enum:
    MARKED_CELLS = 1 << 13  # a block of rows has about this many cells, so that their marks stay in the cache
    LEAST_BLOCK_ROWS = 32
    MOST_MARKED_CELLS = 1 << 18  # overrules that, as long as one row fits
    POOLED_COUNTS = 16  # rows with fewer labels than this are pooled

cdef struct Entries:
    const int32_t *starts
    const int32_t *columns
    int32_t *rows

cdef struct Block:
    Py_ssize_t start, stop, n_labels
    uint32_t *marks  # for each cell: `stamp` if the truth has it, `stamp + 1` once the prediction has
    uint32_t stamp  # rises from block to block, which spares clearing the marks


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


cdef bint find_rows(Entries entries, Py_ssize_t n_rows, Py_ssize_t count, Py_ssize_t n_labels) noexcept nogil:
    """Fill in the row of each entry, over zeros; False if a start or a column is out of range."""
    cdef Py_ssize_t row, entry
    cdef int32_t latest = 0
    cdef uint32_t faults = entries.starts[0] != 0 or entries.starts[n_rows] != count
    for row in range(n_rows):
        faults |= entries.starts[row] > entries.starts[row + 1]
    for entry in range(count):
        faults |= <uint32_t>entries.columns[entry] >= <uint32_t>n_labels
    if faults:
        return False
    for row in range(n_rows):
        entries.rows[entries.starts[row]] = <int32_t>row
    for entry in range(count):
        latest = max(latest, entries.rows[entry])
        entries.rows[entry] = latest
    return True


cdef inline bint add_block(
    Entries entries, Block block, const int32_t *keys, const double *weights, double *sums, double *hits
) noexcept nogil:
    """Add each entry to `sums` under its key, and to `hits` if the truth has it; False if one is repeated.

    The truth goes first, with no `hits`.
    """
    cdef uint32_t mark, own = block.stamp + (hits != NULL), repeats = 0
    cdef uint32_t *cell
    cdef double weight = 1
    cdef Py_ssize_t entry
    for entry in range(entries.starts[block.start], entries.starts[block.stop]):
        cell = block.marks + (entries.rows[entry] - block.start) * block.n_labels + entries.columns[entry]
        mark = cell[0]
        cell[0] = own
        repeats |= mark == own
        if weights != NULL:
            weight = weights[entries.rows[entry]]
        sums[keys[entry]] += weight
        if hits != NULL:
            hits[keys[entry]] += weight * zero_or_one(mark == block.stamp)
    return not repeats


def count_entries(tuple truth, tuple prediction, Py_ssize_t n_labels, cnp.ndarray weights, bint by_row):
    """The margins of each label, or of each row; None if an entry is repeated."""
    cdef Py_ssize_t n_rows = len(truth[0]) - 1, n_true = len(truth[1]), n_predicted = len(prediction[1])
    cdef Py_ssize_t n_keys = n_rows if by_row else n_labels
    cdef Py_ssize_t block_rows = min(<Py_ssize_t>LEAST_BLOCK_ROWS, MOST_MARKED_CELLS // n_labels + 1)
    block_rows = min(max(block_rows, MARKED_CELLS // n_labels), n_rows)
    margins = np.zeros((3, n_keys))
    marks, rows = np.zeros(block_rows * n_labels, np.int32), np.zeros(n_true + n_predicted + 2, np.int32)
    cdef Entries actual = Entries(integers(truth[0]), integers(truth[1]), integers(rows))
    cdef Entries guessed = Entries(integers(prediction[0]), integers(prediction[1]), actual.rows + n_true + 1)
    cdef const int32_t *actual_keys = <const int32_t *>actual.rows if by_row else actual.columns
    cdef const int32_t *guessed_keys = <const int32_t *>guessed.rows if by_row else guessed.columns
    cdef const double *weight_of_row = NULL if weights is None else <double *>cnp.PyArray_DATA(weights)
    cdef double *tp = doubles(margins)
    cdef Block block = Block(0, 0, n_labels, <uint32_t *>integers(marks), 0)
    cdef bint is_sound, is_distinct = True
    with nogil:
        is_sound = find_rows(actual, n_rows, n_true, n_labels)
        is_sound &= find_rows(guessed, n_rows, n_predicted, n_labels)
        while is_sound and is_distinct and block.stop < n_rows:
            block.start, block.stop = block.stop, min(block.stop + block_rows, n_rows)
            block.stamp += 2
            is_distinct = add_block(actual, block, actual_keys, weight_of_row, tp + n_keys, NULL)
            is_distinct &= add_block(guessed, block, guessed_keys, weight_of_row, tp + 2 * n_keys, tp)
    if not is_sound:
        raise ValueError("A sparse target is malformed: its indptr or its indices are out of range.")
    return margins if is_distinct else None


def pool_rows(cnp.ndarray margins not None, cnp.ndarray weights):
    """The rows' margins, alike rows as one, with their weight as a fourth line. Leaves out weight 0."""
    cdef Py_ssize_t row, cell, n_rows = margins.shape[1], n_kept = 0
    pooled = np.zeros((POOLED_COUNTS,) * 3)
    is_kept = np.zeros(n_rows, bool)
    cdef const double *counts = doubles(margins)
    cdef const double *weight_of_row = NULL if weights is None else <double *>cnp.PyArray_DATA(weights)
    cdef double *sums = doubles(pooled)
    cdef uint8_t *stays = <uint8_t *>cnp.PyArray_DATA(is_kept)
    cdef Py_ssize_t support, predicted
    cdef double weight
    with nogil:
        for row in range(n_rows):
            weight = 1.0 if weight_of_row == NULL else weight_of_row[row]
            support, predicted = <Py_ssize_t>counts[n_rows + row], <Py_ssize_t>counts[2 * n_rows + row]
            if support | predicted < POOLED_COUNTS:
                cell = (<Py_ssize_t>counts[row] * POOLED_COUNTS + support) * POOLED_COUNTS + predicted
                sums[cell] += weight
            elif weight:
                stays[row] = True
                n_kept += 1
    cells = pooled.nonzero()
    alike = np.array([*cells, pooled[cells]])
    if not n_kept:
        return alike
    kept_weights = np.ones(n_kept) if weights is None else weights[is_kept]
    return np.hstack((alike, np.vstack((margins[:, is_kept], kept_weights))))
