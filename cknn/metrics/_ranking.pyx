"""Rows in order of falling score, and the walk down them that gives every curve and area.

Sorting values is several times faster than an argsort, so each row becomes one integer for NumPy to sort:

    | 63 bits: the score's magnitude, inverted if it is not negative | 1 bit: is the row positive? |

The sign does not fit, so negative scores are sorted apart, after the others. A weight does not fit
either: the row's number borrows the score's lowest bits for the sort, and then fetches both.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memmove

from cknn.metrics._prefetch cimport prefetch

from cknn._threads import run, usable_cores

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 1024  # the points of a block stay in the first-level cache
    PREFETCH_ROWS = 64
    THREADS_FROM_ROWS = 1 << 18
    MOVES_PER_ROW = 8  # past this, an argsort beats finishing the order by insertion

cdef struct Walk:
    Py_ssize_t row
    double tp
    double fp

cdef struct Points:
    double *thresholds
    double *tp
    double *fp


cdef inline uint64_t bits_of(double score) noexcept nogil:
    cdef uint64_t bits
    score += 0.0  # turns -0.0 into 0.0
    memcpy(&bits, &score, 8)
    return bits


cdef inline uint64_t key_of(uint64_t bits) noexcept nogil:
    return (bits ^ ((bits >> 63) - 1)) << 1


cdef inline uint64_t with_row(uint64_t key, uint64_t row, uint64_t borrowed) noexcept nogil:
    return key & (~borrowed | 1) | row << 1


cdef inline uint64_t non_finite_flag(uint64_t bits) noexcept nogil:
    """The top bit is set for NaN and infinity: only their exponent carries into it."""
    return (bits << 1 >> 1) + (<uint64_t>1 << 52)


cdef inline double score_of(uint64_t key, bint is_negative) noexcept nogil:
    cdef uint64_t bits = key >> 1 | <uint64_t>1 << 63
    cdef double score
    if not is_negative:
        bits = ~bits
    memcpy(&score, &bits, 8)
    return score


cdef inline double *doubles(cnp.ndarray array) noexcept:
    return <double *>cnp.PyArray_DATA(array)


cdef cnp.ndarray new_vector(cnp.npy_intp length, int type_number=cnp.NPY_FLOAT64):
    return cnp.PyArray_EMPTY(1, &length, type_number, 0)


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


cdef Py_ssize_t drop_intermediate(Points points, Py_ssize_t first, Py_ssize_t last, bint for_roc) noexcept:
    """Close up over the points between `first` and `last` that add no corner; return the number dropped.

    An ROC curve drops a point that lies midway between its neighbours, and a precision-recall curve one
    whose neighbours have the same recall, as scikit-learn's do.
    """
    cdef double *tp = points.tp
    cdef double *fp = points.fp
    cdef double tp_before = tp[first], fp_before = fp[first]
    cdef double tp_here, fp_here, bend
    cdef Py_ssize_t point, kept = first + 1
    for point in range(first + 1, last):
        tp_here = tp[point]
        fp_here = fp[point]
        if for_roc:
            bend = fabs(tp[point + 1] - tp_here - (tp_here - tp_before))
            bend += fabs(fp[point + 1] - fp_here - (fp_here - fp_before))
        else:
            bend = tp_before - tp[point + 1]
        points.thresholds[kept] = points.thresholds[point]
        tp[kept] = tp_here
        fp[kept] = fp_here
        kept += bend > 0
        tp_before = tp_here
        fp_before = fp_here
    return max(last - kept, 0)


cdef inline void move_point(Points points, Py_ssize_t source, Py_ssize_t target) noexcept:
    points.thresholds[target] = points.thresholds[source]
    points.tp[target] = points.tp[source]
    points.fp[target] = points.fp[source]


cdef cnp.ndarray to_integers(cnp.ndarray counts):
    """Whole float64 counts as int64, in the same memory."""
    cdef double *values = doubles(counts)
    cdef Py_ssize_t point
    cdef int64_t count
    for point in range(counts.shape[0]):
        count = <int64_t>values[point]
        memcpy(&values[point], &count, 8)
    return counts.view("int64")


cdef class Ranking:
    """Rank rows by score. Takes contiguous arrays of one length: boolean, float64, and float64 or None.

    Rows of weight 0 are left out. `is_valid` is false if a score or weight is not finite or a weight is
    negative; nothing else then has a meaning.
    """

    cdef const double *given_scores  # these two are read only while ranking
    cdef const double *given_weights
    cdef uint64_t borrowed  # the low bits of a key that hold its row and class during the sort
    cdef cnp.ndarray key_array, weight_array
    cdef uint64_t *keys
    cdef double *weights  # NULL when there are none
    cdef Py_ssize_t first_negative  # the first row whose score is below zero
    cdef readonly Py_ssize_t n_rows, n_scores  # n_scores counts the distinct ones
    cdef readonly double positives, negatives
    cdef readonly bint is_valid

    def __cinit__(self, cnp.ndarray is_positive not None, cnp.ndarray scores not None, cnp.ndarray weights):
        cdef Py_ssize_t n_given = scores.shape[0]
        cdef const uint8_t *marks = <uint8_t *>cnp.PyArray_DATA(is_positive)
        self.given_scores = doubles(scores)
        self.given_weights = NULL if weights is None else doubles(weights)
        self.borrowed = 1
        while weights is not None and self.borrowed < 2 * <uint64_t>n_given:
            self.borrowed = 2 * self.borrowed + 1
        self.key_array = new_vector(n_given, cnp.NPY_UINT64)
        self.keys = <uint64_t *>cnp.PyArray_DATA(self.key_array)
        with nogil:
            self.pack(marks, n_given)
        if weights is not None:
            self.weight_array = new_vector(self.n_rows)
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
            self.survey(0, self.first_negative)
            self.survey(self.first_negative, self.n_rows)

    cdef void pack(self, const uint8_t *marks, Py_ssize_t n) noexcept nogil:
        cdef const double *scores = self.given_scores
        cdef const double *weights = self.given_weights
        cdef uint64_t borrowed = self.borrowed
        cdef uint64_t *keys = self.keys
        cdef Py_ssize_t row, front = 0, back = n - 1
        cdef uint64_t bits, key, is_kept, weight_bits, signs = 0, faults = 0, zero_weights = 0
        # The usual case, without a negative score or a weight of 0, is vectorised. Flags gather in top bits.
        for row in range(n):
            bits = bits_of(scores[row])
            keys[row] = key_of(bits) | marks[row]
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
            key = key_of(bits) | marks[row]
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
        start, stop = spans[self.n_rows > 2 * self.first_negative]
        if threads > 1 and stop - start > 0.6 * self.n_rows:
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
        cdef const double *scores = self.given_scores
        cdef const double *weights = self.given_weights
        cdef uint64_t borrowed = self.borrowed
        cdef uint64_t *keys = self.keys
        cdef double *sorted_weights = self.weights
        cdef Py_ssize_t rank, row
        for rank in range(start, stop):
            if rank + PREFETCH_ROWS < stop:
                row = (keys[rank + PREFETCH_ROWS] & borrowed) >> 1
                prefetch(scores + row)
                prefetch(weights + row)
            row = (keys[rank] & borrowed) >> 1
            keys[rank] = key_of(bits_of(scores[row])) | keys[rank] & 1
            sorted_weights[rank] = weights[row]

    cdef finish_part(self, Py_ssize_t start, Py_ssize_t stop):
        if not finish_order(self.keys + start, self.weights + start, stop - start):
            order = (self.key_array[start:stop] >> 1).argsort(kind="stable")
            self.key_array[start:stop] = self.key_array[start:stop][order]
            self.weight_array[start:stop] = self.weight_array[start:stop][order]

    cdef void survey(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Count the distinct scores and both classes; in the walk's order, so that recall ends at 1."""
        cdef const uint64_t *keys = self.keys
        cdef const double *weights = self.weights
        cdef double hit, positives = self.positives, negatives = self.negatives
        cdef Py_ssize_t row, n_positive = 0, n_scores = stop > start
        for row in range(start + 1, stop):
            n_scores += (keys[row] ^ keys[row - 1]) > 1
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

    cdef Py_ssize_t advance(self, Walk *walk, Py_ssize_t n_rows, Points out, Py_ssize_t step) noexcept nogil:
        """Pass up to `n_rows` rows, writing a point after each distinct score; return their count."""
        cdef const uint64_t *keys = self.keys
        cdef const double *weights = self.weights
        cdef Py_ssize_t stop = min(walk.row + n_rows, self.n_rows)
        cdef Py_ssize_t row, part_stop, place = 0
        cdef double weight, hit, tp = walk.tp, fp = walk.fp
        cdef uint64_t key
        cdef bint is_negative
        while walk.row < stop:
            is_negative = walk.row >= self.first_negative
            part_stop = self.n_rows if is_negative else self.first_negative
            for row in range(walk.row, min(stop, part_stop)):
                key = keys[row]
                weight = 1.0 if weights == NULL else weights[row]
                hit = weight * <int>(key & 1)
                tp += hit
                fp += weight - hit
                # The next row overwrites this point if it has the same score.
                out.thresholds[place] = score_of(key, is_negative)
                out.tp[place] = tp
                out.fp[place] = fp
                if row + 1 == part_stop:
                    place += step
                else:
                    place += step & -<Py_ssize_t>((key ^ keys[row + 1]) > 1)
            walk.row = min(stop, part_stop)
        walk.tp = tp
        walk.fp = fp
        return place * step

    cdef tuple all_points(self, Points *points, bint ascending):
        """(thresholds, tp, fp) at every distinct score and at infinity; `points` is set to their data."""
        cdef Py_ssize_t top = self.n_scores if ascending else 0
        cdef Py_ssize_t step = -1 if ascending else 1
        cdef Py_ssize_t second = top + step
        cdef Walk walk = Walk(0, 0, 0)
        arrays = (new_vector(self.n_scores + 1), new_vector(self.n_scores + 1), new_vector(self.n_scores + 1))
        points[0] = Points(doubles(arrays[0]), doubles(arrays[1]), doubles(arrays[2]))
        points.thresholds[top] = INFINITY
        points.tp[top] = points.fp[top] = 0
        cdef Points rest = Points(points.thresholds + second, points.tp + second, points.fp + second)
        with nogil:
            self.advance(&walk, self.n_rows, rest, step)
        return arrays

    def counts(self):
        """(thresholds, tp, fp) by rising threshold, ending at infinity; int64 counts when unweighted."""
        cdef Points points
        thresholds, tp, fp = self.all_points(&points, True)
        if self.weights == NULL:
            return thresholds, to_integers(tp), to_integers(fp)
        return thresholds, tp, fp

    def count_blocks(self, Py_ssize_t block_rows):
        """Yield (thresholds, tp, fp) by falling threshold, without infinity, in reused arrays."""
        cdef Walk walk = Walk(0, 0, 0)
        cdef Py_ssize_t count, size = min(block_rows, self.n_rows)
        thresholds, tp, fp = new_vector(size), new_vector(size), new_vector(size)
        while walk.row < self.n_rows:
            count = self.advance(&walk, size, Points(doubles(thresholds), doubles(tp), doubles(fp)), 1)
            if count:
                yield thresholds[:count], tp[:count], fp[:count]

    def roc(self, bint drop):
        """(false positive rate, true positive rate, thresholds), by falling threshold."""
        cdef Points points
        cdef Py_ssize_t point, last = self.n_scores
        cdef double positives = self.positives, negatives = self.negatives
        thresholds, tp, fp = self.all_points(&points, False)
        if drop and last > 2:
            last -= drop_intermediate(points, 1, last, True)
            move_point(points, self.n_scores, last)
        for point in range(last + 1):
            points.tp[point] /= positives
            points.fp[point] /= negatives
        return fp[:last + 1], tp[:last + 1], thresholds[:last + 1]

    def precision_recall(self, bint drop):
        """(precision, recall, thresholds) by rising threshold; the last point, (1, 0), has no threshold."""
        cdef Points points
        cdef Py_ssize_t point, count = self.n_scores
        cdef double positives = self.positives
        thresholds, recall, precision = self.all_points(&points, True)
        if drop and count > 2:
            count -= drop_intermediate(points, 0, count - 1, False)
            move_point(points, self.n_scores - 1, count - 1)
            recall = recall[:count + 1]
            precision = precision[:count + 1]
        for point in range(count):
            points.fp[point] = points.tp[point] / (points.tp[point] + points.fp[point])
            points.tp[point] /= positives
        points.fp[count] = 1
        points.tp[count] = 0
        return precision, recall, thresholds[:count]

    def roc_area(self, double max_fpr=1.0):
        """The area under the ROC curve up to a false positive rate."""
        cdef double[BLOCK_ROWS] thresholds, tp, fp
        cdef Points block = Points(&thresholds[0], &tp[0], &fp[0])
        cdef Walk walk = Walk(0, 0, 0)
        cdef double limit = max_fpr * self.negatives
        cdef double width, height, last_tp = 0, last_fp = 0, area = 0
        cdef double unit = 1 / self.positives if self.weights != NULL else 1.0  # keeps products in range
        cdef Py_ssize_t point
        with nogil:
            while walk.row < self.n_rows and last_fp < limit:
                for point in range(self.advance(&walk, BLOCK_ROWS, block, 1)):
                    width = fp[point] - last_fp
                    height = tp[point]
                    if fp[point] > limit:
                        height = last_tp + (height - last_tp) * ((limit - last_fp) / width)
                        area += (limit - last_fp) * ((last_tp + height) * unit)
                        last_fp = limit
                        break
                    area += width * ((last_tp + height) * unit)
                    last_tp = height
                    last_fp = fp[point]
        return min(area / (2 * self.negatives * (self.positives * unit)), max_fpr)

    def average_precision(self):
        """The mean of the precision at each positive row."""
        cdef double[BLOCK_ROWS] thresholds, tp, fp
        cdef Points block = Points(&thresholds[0], &tp[0], &fp[0])
        cdef Walk walk = Walk(0, 0, 0)
        cdef double last_tp = 0, area = 0
        cdef double[BLOCK_ROWS] precision
        cdef Py_ssize_t point, count
        with nogil:
            while walk.row < self.n_rows:
                count = self.advance(&walk, BLOCK_ROWS, block, 1)
                for point in range(count):  # apart from the sum, so that the division is vectorised
                    precision[point] = tp[point] / (tp[point] + fp[point])
                for point in range(count):
                    area += (tp[point] - last_tp) * precision[point]
                    last_tp = tp[point]
        return min(area / self.positives, 1.0)
