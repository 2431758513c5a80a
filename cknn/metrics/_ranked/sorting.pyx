"""Rows in order of falling score.

Sorting values is several times faster than an argsort, so each row becomes one integer (`keys.pxd`) for
NumPy to sort.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memmove

from cknn._inputs._arrays cimport doubles, new_vector
from cknn.metrics._ranked.keys cimport bits_of, key_of, row_of, scores_differ, with_row
from cknn.metrics._prefetch cimport prefetch

from cknn._threads import run, usable_cores

cnp.import_array()

cdef enum:
    PREFETCH_ROWS = 64
    THREADS_FROM_ROWS = 1 << 18
    MOVES_PER_ROW = 8  # past this, an argsort beats finishing the order by insertion

cdef double LOPSIDED_SHARE = 0.6  # a span with more of the rows than this leaves the other thread idle


cdef inline uint64_t non_finite_flag(uint64_t bits) noexcept nogil:
    """The top bit is set for NaN and infinity: only their exponent carries into it."""
    return (bits << 1 >> 1) + (<uint64_t>1 << 52)


cdef bint finish_order(uint64_t *keys, double *weights, Py_ssize_t n_rows) noexcept nogil:
    """Order by insertion the few rows whose scores differ only in the borrowed bits; False if too many."""
    cdef Py_ssize_t row, place, moves_left = MOVES_PER_ROW * n_rows
    cdef uint64_t key
    cdef double weight
    for row in range(1, n_rows):
        key = keys[row]
        if keys[row - 1] <= key | 1:
            continue
        weight = weights[row]
        place = row
        while place > 0 and keys[place - 1] > key | 1:
            keys[place] = keys[place - 1]
            weights[place] = weights[place - 1]
            place -= 1
        keys[place] = key
        weights[place] = weight
        moves_left -= row - place
        if moves_left < 0:
            return False
    return True


@cython.final
cdef class Ranking:
    """Rank rows by score. Takes contiguous arrays of one length: boolean, float64, and float64 or None.

    Rows of weight 0 are left out. `is_valid` is false if a score or weight is not finite or a weight is
    negative; nothing else then has a meaning.
    """

    def __cinit__(self, cnp.ndarray is_positive not None, cnp.ndarray scores not None, cnp.ndarray weights):
        cdef Py_ssize_t n_given = scores.shape[0]
        cdef const uint8_t *positive_bytes = <uint8_t *>cnp.PyArray_DATA(is_positive)
        self.given_scores = doubles(scores)
        self.given_weights = NULL if weights is None else doubles(weights)
        self.borrowed = 1
        while weights is not None and self.borrowed < 2 * <uint64_t>n_given:
            self.borrowed = 2 * self.borrowed + 1
        self.key_array = new_vector(n_given, cnp.NPY_UINT64)
        self.keys = <uint64_t *>cnp.PyArray_DATA(self.key_array)
        with nogil:
            self.pack(positive_bytes, n_given)
        if weights is not None:
            self.weight_array = new_vector(self.n_rows, cnp.NPY_FLOAT64)
            self.weights = doubles(self.weight_array)
        if self.n_rows >= THREADS_FROM_ROWS:
            self.sort_on_threads()
        else:
            self.sort_span(0, self.first_negative)
            self.sort_span(self.first_negative, self.n_rows)
        if weights is not None:
            self.finish_part(0, self.first_negative)
            self.finish_part(self.first_negative, self.n_rows)
        with nogil:
            self.add_totals(0, self.first_negative)
            self.add_totals(self.first_negative, self.n_rows)

    cdef void pack(self, const uint8_t *is_positive, Py_ssize_t n) noexcept nogil:
        """Make the keys, those of negative scores last, and check the scores and weights on the way."""
        cdef const double *scores = self.given_scores
        cdef const double *weights = self.given_weights
        cdef uint64_t borrowed = self.borrowed
        cdef uint64_t *keys = self.keys
        cdef Py_ssize_t row, front = 0, back = n - 1
        cdef uint64_t bits, key, is_kept, weight_bits, signs = 0, faults = 0, zero_weights = 0
        # The usual case, without a negative score or a weight of 0, is vectorised. Flags gather in top bits.
        for row in range(n):
            bits = bits_of(scores[row])
            keys[row] = key_of(bits) | is_positive[row]
            signs |= bits
            faults |= non_finite_flag(bits)
            if weights != NULL:
                keys[row] = with_row(keys[row], row, borrowed)
                weight_bits = bits_of(weights[row])
                faults |= weight_bits | non_finite_flag(weight_bits)
                zero_weights |= weight_bits - 1
        self.is_valid = not faults >> 63
        if not (signs | zero_weights) >> 63:
            self.first_negative = self.n_rows = n
            return
        for row in range(n):
            bits = bits_of(scores[row])
            key = key_of(bits) | is_positive[row]
            is_kept = True
            if weights != NULL:
                key = with_row(key, row, borrowed)
                is_kept = weights[row] != 0
            # Writing to both ends, and moving only one, needs no branch on the sign.
            keys[front] = key
            keys[back] = key
            front += is_kept & ~(bits >> 63)
            back -= is_kept & bits >> 63
        self.first_negative = front
        self.n_rows = front + n - 1 - back
        memmove(keys + front, keys + back + 1, (n - 1 - back) * sizeof(uint64_t))

    cdef sort_on_threads(self):
        cdef Py_ssize_t threads = usable_cores()
        spans = [(0, self.first_negative), (self.first_negative, self.n_rows)]
        # Halving at the median is a pass on one thread, so it is done once, and only for a lopsided pair.
        start, stop = spans[1] if self.n_rows > 2 * self.first_negative else spans[0]
        if threads > 1 and stop - start > LOPSIDED_SHARE * self.n_rows:
            half = self.n_rows // 2
            self.key_array[start:stop].partition(half - start)
            spans.remove((start, stop))
            spans[:0] = [(start, half), (half, stop)]
        run(lambda span: self.sort_span(span[0], span[1]), spans, threads)

    cdef sort_span(self, Py_ssize_t start, Py_ssize_t stop):
        if stop - start == self.key_array.shape[0]:
            cnp.PyArray_Sort(self.key_array, 0, cnp.NPY_QUICKSORT)
        elif stop > start:
            cnp.PyArray_Sort(self.key_array[start:stop], 0, cnp.NPY_QUICKSORT)
        if self.weights != NULL and stop > start:
            with nogil:
                self.fetch_borrowed(start, stop)

    cdef void fetch_borrowed(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Trade the row number in each sorted key for its weight and the lowest bits of its score."""
        cdef const double *scores = self.given_scores
        cdef const double *weights = self.given_weights
        cdef uint64_t borrowed = self.borrowed
        cdef uint64_t *keys = self.keys
        cdef double *sorted_weights = self.weights
        cdef Py_ssize_t rank, row
        for rank in range(start, stop):
            if rank + PREFETCH_ROWS < stop:
                row = row_of(keys[rank + PREFETCH_ROWS], borrowed)
                prefetch(scores + row)
                prefetch(weights + row)
            row = row_of(keys[rank], borrowed)
            keys[rank] = key_of(bits_of(scores[row])) | keys[rank] & 1
            sorted_weights[rank] = weights[row]

    cdef finish_part(self, Py_ssize_t start, Py_ssize_t stop):
        if not finish_order(self.keys + start, self.weights + start, stop - start):
            order = (self.key_array[start:stop] >> 1).argsort(kind="stable")
            self.key_array[start:stop] = self.key_array[start:stop][order]
            self.weight_array[start:stop] = self.weight_array[start:stop][order]

    cdef void add_totals(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Count the distinct scores and both classes, in the walk's order, so that recall ends at 1."""
        cdef const uint64_t *keys = self.keys
        cdef const double *weights = self.weights
        cdef double hit, positives = self.positives, negatives = self.negatives
        cdef Py_ssize_t row, n_positive = 0, n_scores = stop > start
        for row in range(start + 1, stop):
            n_scores += scores_differ(keys[row], keys[row - 1])
        self.n_scores += n_scores
        if weights == NULL:
            for row in range(start, stop):
                n_positive += keys[row] & 1
            positives += n_positive
            negatives += stop - start - n_positive
        else:
            for row in range(start, stop):
                hit = weights[row] * <int>(keys[row] & 1)
                positives += hit
                negatives += weights[row] - hit
        self.positives = positives
        self.negatives = negatives
