"""Count pairs of true and predicted labels in one pass.

The result is a matrix, or only its margins: a float64 array whose three rows hold, for each class, the
rows predicted rightly, the rows that belong to it and the rows predicted as it.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from cknn.metrics._hints cimport prefetch, zero_or_one

cnp.import_array()

# Booleans and unsigned integers are read as signed ones.
ctypedef fused label_t:
    int8_t
    int16_t
    int32_t
    int64_t
    float
    double

cdef enum:
    SAMPLED_ROWS = 2048  # enough to meet the least and greatest label, unless their classes are rare
    LEAST_SAMPLING_STEP = 15
    BLOCK_ROWS = 64  # short blocks let the checks of one overlap the increments of the last
    PREFETCH_ROWS = 512
    COPIES = 4  # neighbouring rows add to different copies of a tiny matrix, so as not to wait for each other
    TINY_MATRIX = 32  # the longest side that is kept in copies
    COPIES_FROM_ROWS = 16384
    CACHED_MATRIX = 512  # up to this side, one increment a row in a matrix beats three in the margins
    # Gaps between labels waste room in a table. Past these limits, encoding the labels first is cheaper.
    CELLS_PER_ROW = 16
    SLOTS_PER_ROW = 2
    FREE_ENTRIES = 4096  # allowed however few the rows are
    MARGINS_STRIDE = 1 << 30  # for margins, a cell's number only has to hold its two classes

cdef enum:
    COUNT_MATRIX
    SUM_MATRIX
    SUM_MARGINS

cdef double LARGEST_LABEL = 2.0 ** 52  # below this, labels are exact as doubles

cdef struct Pairs:
    const void *prediction
    const double *weights  # NULL when there are none
    Py_ssize_t n_rows
    int64_t low  # the window of labels is low, low + 1, ..., low + side - 1
    Py_ssize_t side
    Py_ssize_t copy_size  # the distance between copies of the matrix; 0 when there is one
    void *table  # int64 for an unweighted matrix, otherwise double
    uint8_t *seen  # a class counts as present even when its rows weigh nothing


cdef inline bint is_number_column(column):
    if not cnp.PyArray_CheckExact(column) or cnp.PyArray_NDIM(column) != 1 or cnp.PyArray_SIZE(column) == 0:
        return False
    return cnp.PyArray_TYPE(column) <= cnp.NPY_DOUBLE  # booleans, integers, float32 and float64


cdef inline cnp.ndarray readable(cnp.ndarray column, int type_number):
    if cnp.PyArray_TYPE(column) == type_number and cnp.PyArray_ISCARRAY_RO(column):
        return column
    return cnp.PyArray_FROM_OTF(column, type_number, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline int64_t power_of_two_from(int64_t least) noexcept nogil:
    cdef int64_t power = 1
    while power < least:
        power *= 2
    return power


cdef inline uint64_t slot_of(label_t label, int64_t low) noexcept nogil:
    """The label's place in the window, which is far outside it when the label is not whole."""
    if label_t is float or label_t is double:
        if not fabs(label) < LARGEST_LABEL or <int64_t>label != label:
            return <uint64_t>-1
    return <uint64_t><int64_t>label - <uint64_t>low


cdef inline bint are_positive_and_finite(const double *weights, Py_ssize_t n_rows) noexcept nogil:
    cdef uint64_t bits, faults = 0
    cdef Py_ssize_t row
    for row in range(n_rows):
        memcpy(&bits, weights + row, 8)
        # The top bit is set by a sign, by the borrow from zero, or by the carry from the largest exponent.
        faults |= bits | (bits - 1) | (bits + (<uint64_t>1 << 52))
    return not faults >> 63


cdef bint accept_zero_weights(
    const label_t *truth, const Pairs *pairs, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Whether these rows' weights are valid. Marks their classes, which the table may not show."""
    cdef Py_ssize_t row
    for row in range(start, start + n):
        if not 0 <= pairs.weights[row] < INFINITY:
            return False
        pairs.seen[slot_of(truth[row], pairs.low)] = True
        pairs.seen[slot_of((<const label_t *>pairs.prediction)[row], pairs.low)] = True
    return True


cdef inline void add_cell(const Pairs *pairs, uint64_t cell, Py_ssize_t row, int mode) noexcept nogil:
    cdef double *sums = <double *>pairs.table
    cdef uint64_t actual = cell // MARGINS_STRIDE
    cdef uint64_t predicted = cell % MARGINS_STRIDE
    cdef double weight
    if mode == COUNT_MATRIX:
        (<int64_t *>pairs.table)[cell] += 1
    elif mode == SUM_MATRIX:
        sums[cell] += pairs.weights[row]
    else:
        weight = 1.0 if pairs.weights == NULL else pairs.weights[row]
        sums[actual] += weight * zero_or_one(actual == predicted)
        sums[pairs.side + actual] += weight
        sums[2 * pairs.side + predicted] += weight


cdef inline bint add_rows(const label_t *truth, Pairs pairs, int mode) noexcept nogil:
    """Add every row to the table, or give up at a label outside the window or at a bad weight."""
    cdef const label_t *prediction = <const label_t *>pairs.prediction
    cdef uint32_t stride = <uint32_t>(MARGINS_STRIDE if mode == SUM_MARGINS else pairs.side)
    cdef uint64_t actual, predicted, cell, any_bits, bound = power_of_two_from(pairs.side)
    cdef uint64_t[BLOCK_ROWS] cells
    cdef Py_ssize_t n, row, lane, start = 0
    while start < pairs.n_rows:
        n = min(<Py_ssize_t>BLOCK_ROWS, pairs.n_rows - start)
        any_bits = 0
        for row in range(n):  # has no branch, so that it is vectorised
            actual = slot_of(truth[start + row], pairs.low)
            predicted = slot_of(prediction[start + row], pairs.low)
            any_bits |= actual | predicted
            cells[row] = <uint64_t><uint32_t>actual * stride + predicted
        if any_bits >= bound:
            return False
        if pairs.weights != NULL and not are_positive_and_finite(pairs.weights + start, n):
            if not accept_zero_weights(truth, &pairs, start, n):
                return False
        for row in range(0, n - n % 8, 8):  # a cache line holds 8 of the widest labels
            prefetch(truth + start + row + PREFETCH_ROWS)
            prefetch(prediction + start + row + PREFETCH_ROWS)
            if mode != COUNT_MATRIX and pairs.weights != NULL:
                prefetch(pairs.weights + start + row + PREFETCH_ROWS)
            for lane in range(8):
                cell = cells[row + lane] + lane % COPIES * pairs.copy_size
                add_cell(&pairs, cell, start + row + lane, mode)
        for row in range(n - n % 8, n):
            add_cell(&pairs, cells[row], start + row, mode)
        start += n
    return True


cdef bint find_window(const label_t *truth, Pairs *pairs, Py_ssize_t step) noexcept nogil:
    """Set the window to span the labels of every `step`-th row, counting back from the last."""
    cdef const label_t *prediction = <const label_t *>pairs.prediction
    cdef label_t least = truth[0]
    cdef label_t greatest = truth[0]
    cdef Py_ssize_t row = pairs.n_rows - 1
    while row >= 0:
        least = min(least, min(truth[row], prediction[row]))
        greatest = max(greatest, max(truth[row], prediction[row]))
        row -= step
    if not (fabs(<double>least) < LARGEST_LABEL and fabs(<double>greatest) < LARGEST_LABEL):
        return False
    pairs.low = <int64_t>least
    pairs.side = power_of_two_from(<int64_t>greatest - pairs.low + 1)  # one OR then checks many labels
    return True


cdef cnp.ndarray zeros(cnp.npy_intp n_rows, cnp.npy_intp n_columns, int type_number):
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    return cnp.PyArray_ZEROS(2, shape, type_number, 0)


cdef cnp.ndarray margins_of(cnp.ndarray matrix):
    cdef Py_ssize_t actual, predicted, side = matrix.shape[0]
    cdef const int64_t *counts = <int64_t *>cnp.PyArray_DATA(matrix)
    cdef cnp.ndarray margins = zeros(3, side, cnp.NPY_FLOAT64)
    cdef double *sums = <double *>cnp.PyArray_DATA(margins)
    for actual in range(side):
        sums[actual] = counts[actual * side + actual]
        for predicted in range(side):
            sums[side + actual] += counts[actual * side + predicted]
            sums[2 * side + predicted] += counts[actual * side + predicted]
    return margins


cdef object count_window(const label_t *truth, Pairs *pairs, bint want_matrix, cnp.ndarray seen):
    """The table for the window, or None when a label lies outside it."""
    cdef cnp.ndarray table
    cdef int type_number
    cdef bint complete
    cdef bint is_small = pairs.side <= CACHED_MATRIX and pairs.side * pairs.side <= pairs.n_rows
    cdef bint in_matrix = want_matrix or (is_small and pairs.weights == NULL)
    cdef bint has_copies = in_matrix and pairs.side <= TINY_MATRIX and pairs.n_rows >= COPIES_FROM_ROWS
    cdef Py_ssize_t n_copies = COPIES if has_copies else 1
    pairs.copy_size = pairs.side * pairs.side if has_copies else 0
    if in_matrix:
        type_number = cnp.NPY_INT64 if pairs.weights == NULL else cnp.NPY_FLOAT64
        table = zeros(n_copies * pairs.side, pairs.side, type_number)
    else:
        table = zeros(3, pairs.side, cnp.NPY_FLOAT64)
    pairs.table = cnp.PyArray_DATA(table)
    pairs.seen = <uint8_t *>cnp.PyArray_DATA(seen)
    with nogil:
        # A constant mode gives each its own loop.
        if not in_matrix:
            complete = add_rows(truth, pairs[0], SUM_MARGINS)
        elif pairs.weights == NULL:
            complete = add_rows(truth, pairs[0], COUNT_MATRIX)
        else:
            complete = add_rows(truth, pairs[0], SUM_MATRIX)
    if not complete:
        return None
    if has_copies:
        table = table.reshape(n_copies, pairs.side, pairs.side).sum(axis=0)
    return margins_of(table) if in_matrix and not want_matrix else table


cdef cnp.ndarray present_slots(cnp.ndarray table, bint is_matrix, cnp.ndarray seen):
    """The slots of the window that some row's label fell in."""
    cdef Py_ssize_t row, column, side = table.shape[1]
    cdef const uint64_t *cells = <uint64_t *>cnp.PyArray_DATA(table)  # zero has the same bits in both types
    cdef uint8_t *present = <uint8_t *>cnp.PyArray_DATA(seen)
    cdef cnp.npy_intp count = 0
    cdef uint64_t any_in_row
    for row in range(table.shape[0]):
        any_in_row = 0
        for column in range(side):
            present[column] |= cells[row * side + column] != 0
            any_in_row |= cells[row * side + column]
        if is_matrix and any_in_row:
            present[row] = True
    for column in range(side):
        count += present[column]
    cdef cnp.ndarray slots = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
    count = 0
    for column in range(side):
        if present[column]:
            (<int64_t *>cnp.PyArray_DATA(slots))[count] = column
            count += 1
    return slots


cdef object count_by_value(const label_t *truth, Pairs *pairs, Py_ssize_t longest_side):
    """(int64 classes, table) without the window's unused slots; None if the labels fit no window."""
    cdef cnp.ndarray seen, classes
    cdef Py_ssize_t step, position, most_cells
    cdef bint fits, want_matrix = longest_side > 0
    # A sample usually finds the window; an odd step keeps it from seeing one of two alternating labels only.
    for step in (max(pairs.n_rows // SAMPLED_ROWS, <Py_ssize_t>LEAST_SAMPLING_STEP) | 1, 1):
        if not find_window(truth, pairs, step):
            return None
        if want_matrix:
            most_cells = CELLS_PER_ROW * pairs.n_rows + FREE_ENTRIES
            fits = pairs.side <= longest_side and pairs.side * pairs.side <= most_cells
        else:
            fits = pairs.side <= min(SLOTS_PER_ROW * pairs.n_rows + FREE_ENTRIES, <Py_ssize_t>MARGINS_STRIDE)
        if not fits:
            return None
        seen = zeros(1, pairs.side, cnp.NPY_UINT8)
        table = count_window(truth, pairs, want_matrix, seen)
        if table is None:
            continue
        classes = present_slots(table, want_matrix, seen)
        if classes.shape[0] < pairs.side:
            table = (table.take(classes, 0) if want_matrix else table).take(classes, 1)
        for position in range(classes.shape[0]):
            (<int64_t *>cnp.PyArray_DATA(classes))[position] += pairs.low
        return classes, table
    return None


cdef Pairs pairs_of(cnp.ndarray prediction, cnp.ndarray weights):
    cdef Pairs pairs
    memset(&pairs, 0, sizeof(Pairs))
    pairs.prediction = cnp.PyArray_DATA(prediction)
    pairs.weights = NULL if weights is None else <double *>cnp.PyArray_DATA(weights)
    pairs.n_rows = prediction.shape[0]
    return pairs


def count_numbers(y_true, y_pred, cnp.ndarray weights, Py_ssize_t longest_side):
    """(classes, table) for two arrays of whole numbers in a narrow range; None for any other labels.

    Such labels index the table directly, which spares encoding them. `weights` has one entry a row;
    a negative or non-finite one also gives None. `longest_side` limits a matrix; 0 asks for margins.
    """
    if not (is_number_column(y_true) and is_number_column(y_pred)) or len(y_true) != len(y_pred):
        return None
    cdef int type_number = cnp.PyArray_TYPE(y_true)
    if type_number != cnp.PyArray_TYPE(y_pred):
        type_number = cnp.PyArray_ObjectType(y_pred, type_number)
    cdef cnp.ndarray truth = readable(y_true, type_number)
    cdef cnp.ndarray prediction = readable(y_pred, type_number)
    cdef const void *labels = cnp.PyArray_DATA(truth)
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(truth)
    cdef Pairs pairs = pairs_of(prediction, weights)
    if type_number == cnp.NPY_DOUBLE:
        counted = count_by_value(<const double *>labels, &pairs, longest_side)
    elif type_number == cnp.NPY_FLOAT:
        counted = count_by_value(<const float *>labels, &pairs, longest_side)
    elif width == 8:
        counted = count_by_value(<const int64_t *>labels, &pairs, longest_side)
    elif width == 4:
        counted = count_by_value(<const int32_t *>labels, &pairs, longest_side)
    elif width == 2:
        counted = count_by_value(<const int16_t *>labels, &pairs, longest_side)
    else:
        counted = count_by_value(<const int8_t *>labels, &pairs, longest_side)
    if counted is None or type_number == cnp.NPY_INT64:
        return counted
    # Unsigned labels and booleans were read as signed integers, which holds only for the small ones.
    if cnp.PyTypeNum_ISUNSIGNED(type_number) and pairs.low < 0:
        return None
    if type_number == cnp.NPY_BOOL and (pairs.low < 0 or pairs.low + pairs.side > 2):
        return None
    return cnp.PyArray_Cast(counted[0], type_number), counted[1]


def count_codes(
    cnp.ndarray truth not None,
    cnp.ndarray prediction not None,
    cnp.ndarray weights,
    Py_ssize_t n_classes,
    bint want_matrix,
):
    """The table for checked weights and contiguous int32 codes below `n_classes`."""
    if n_classes > MARGINS_STRIDE:
        raise MemoryError
    cdef Pairs pairs = pairs_of(prediction, weights)
    pairs.side = n_classes
    seen = zeros(1, n_classes, cnp.NPY_UINT8)
    return count_window(<const int32_t *>cnp.PyArray_DATA(truth), &pairs, want_matrix, seen)


cdef bint mark_ones(const label_t *labels, Py_ssize_t n_rows, uint8_t *marks) noexcept nogil:
    """Mark the labels that are 1; False if any is neither 0 nor 1."""
    cdef label_t other_bits = 0
    cdef Py_ssize_t row
    for row in range(n_rows):
        if label_t is float or label_t is double:
            marks[row] = labels[row] == 1
            if labels[row] != marks[row]:
                return False
        else:
            marks[row] = <uint8_t>labels[row]
            other_bits |= labels[row] & ~1
    return other_bits == 0


def as_zero_one(y):
    """A boolean array for an array that holds only 0 and 1; None for any other labels."""
    if not is_number_column(y):
        return None
    cdef int type_number = cnp.PyArray_TYPE(y)
    cdef cnp.ndarray column = readable(y, type_number)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, column.shape, cnp.NPY_BOOL, 0)
    cdef const void *labels = cnp.PyArray_DATA(column)
    cdef uint8_t *marks = <uint8_t *>cnp.PyArray_DATA(result)
    cdef Py_ssize_t n_rows = column.shape[0]
    cdef Py_ssize_t width = cnp.PyArray_ITEMSIZE(column)
    cdef bint is_zero_one
    with nogil:
        if type_number == cnp.NPY_DOUBLE:
            is_zero_one = mark_ones(<const double *>labels, n_rows, marks)
        elif type_number == cnp.NPY_FLOAT:
            is_zero_one = mark_ones(<const float *>labels, n_rows, marks)
        elif width == 8:
            is_zero_one = mark_ones(<const int64_t *>labels, n_rows, marks)
        elif width == 4:
            is_zero_one = mark_ones(<const int32_t *>labels, n_rows, marks)
        elif width == 2:
            is_zero_one = mark_ones(<const int16_t *>labels, n_rows, marks)
        else:
            is_zero_one = mark_ones(<const int8_t *>labels, n_rows, marks)
    return result if is_zero_one else None
