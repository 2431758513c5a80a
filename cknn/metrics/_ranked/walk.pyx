"""The walk down a `Ranking`, which gives every curve and area."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cknn._inputs._arrays cimport doubles, new_vector
from cknn.metrics._ranked.keys cimport score_of, scores_differ
from cknn.metrics._ranked.sorting cimport Ranking

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 1024  # the points of a block stay in the first-level cache

cdef struct Walk:
    Py_ssize_t row  # the next one
    double tp  # the weight of the positive rows passed so far
    double fp

cdef struct Points:
    double *thresholds
    double *tp
    double *fp


cdef tuple new_columns(Py_ssize_t n_points):
    """Empty (thresholds, tp, fp)."""
    return (
        new_vector(n_points, cnp.NPY_FLOAT64),
        new_vector(n_points, cnp.NPY_FLOAT64),
        new_vector(n_points, cnp.NPY_FLOAT64),
    )


cdef inline Points points_in(tuple columns):
    return Points(doubles(columns[0]), doubles(columns[1]), doubles(columns[2]))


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


cdef Py_ssize_t advance(
    Ranking ranking, Walk *walk, Py_ssize_t n_rows, Points out, Py_ssize_t step
) noexcept nogil:
    """Pass up to `n_rows` rows, writing a point after each distinct score; return their count.

    `step` is 1, or -1 to write backwards from `out`.
    """
    cdef const uint64_t *keys = ranking.keys
    cdef const double *weights = ranking.weights
    cdef Py_ssize_t stop = min(walk.row + n_rows, ranking.n_rows)
    cdef Py_ssize_t row, part_stop, place = 0
    cdef double weight, hit, tp = walk.tp, fp = walk.fp
    cdef uint64_t key
    cdef bint is_negative
    while walk.row < stop:
        is_negative = walk.row >= ranking.first_negative
        part_stop = ranking.n_rows if is_negative else ranking.first_negative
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
                place += step & -<Py_ssize_t>scores_differ(key, keys[row + 1])  # has no branch
        walk.row = min(stop, part_stop)
    walk.tp = tp
    walk.fp = fp
    return place * step


cdef tuple all_points(Ranking ranking, Points *points, bint ascending):
    """(thresholds, tp, fp) at every distinct score and at infinity; `points` is set to their data."""
    cdef Py_ssize_t top = ranking.n_scores if ascending else 0
    cdef Py_ssize_t step = -1 if ascending else 1
    cdef Py_ssize_t second = top + step
    cdef Walk walk = Walk(0, 0, 0)
    cdef tuple arrays = new_columns(ranking.n_scores + 1)
    points[0] = points_in(arrays)
    points.thresholds[top] = INFINITY
    points.tp[top] = points.fp[top] = 0
    cdef Points rest = Points(points.thresholds + second, points.tp + second, points.fp + second)
    with nogil:
        advance(ranking, &walk, ranking.n_rows, rest, step)
    return arrays


def rising_counts(Ranking ranking not None):
    """(thresholds, tp, fp) by rising threshold, ending at infinity; int64 counts when unweighted."""
    cdef Points points
    thresholds, tp, fp = all_points(ranking, &points, ascending=True)
    if ranking.weights == NULL:
        return thresholds, to_integers(tp), to_integers(fp)
    return thresholds, tp, fp


def falling_counts(Ranking ranking not None, Py_ssize_t block_rows):
    """Yield (thresholds, tp, fp) by falling threshold, without infinity, in blocks that reuse memory."""
    cdef Walk walk = Walk(0, 0, 0)
    cdef Py_ssize_t count, size = min(block_rows, ranking.n_rows)
    cdef tuple arrays = new_columns(size)
    thresholds, tp, fp = arrays
    while walk.row < ranking.n_rows:
        count = advance(ranking, &walk, size, points_in(arrays), 1)
        if count:
            yield thresholds[:count], tp[:count], fp[:count]


def roc_points(Ranking ranking not None, bint drop):
    """(false positive rate, true positive rate, thresholds), by falling threshold."""
    cdef Points points
    cdef Py_ssize_t point, last = ranking.n_scores
    cdef double positives = ranking.positives, negatives = ranking.negatives
    thresholds, tp, fp = all_points(ranking, &points, ascending=False)
    if drop and last > 2:
        last -= drop_intermediate(points, 1, last, for_roc=True)
        move_point(points, ranking.n_scores, last)
    for point in range(last + 1):
        points.tp[point] /= positives
        points.fp[point] /= negatives
    return fp[:last + 1], tp[:last + 1], thresholds[:last + 1]


def precision_recall_points(Ranking ranking not None, bint drop):
    """(precision, recall, thresholds) by rising threshold; the last point, (1, 0), has no threshold."""
    cdef Points points
    cdef Py_ssize_t point, count = ranking.n_scores
    cdef double positives = ranking.positives
    thresholds, recall, precision = all_points(ranking, &points, ascending=True)
    if drop and count > 2:
        count -= drop_intermediate(points, 0, count - 1, for_roc=False)
        move_point(points, ranking.n_scores - 1, count - 1)
        recall = recall[:count + 1]
        precision = precision[:count + 1]
    # Precision takes the place of fp, and recall that of tp.
    for point in range(count):
        points.fp[point] = points.tp[point] / (points.tp[point] + points.fp[point])
        points.tp[point] /= positives
    points.fp[count] = 1
    points.tp[count] = 0
    return precision, recall, thresholds[:count]


def roc_area(Ranking ranking not None, double max_fpr=1.0):
    """The area under the ROC curve up to a false positive rate."""
    cdef double[BLOCK_ROWS] thresholds, tp, fp
    cdef Points block = Points(&thresholds[0], &tp[0], &fp[0])
    cdef Walk walk = Walk(0, 0, 0)
    cdef double limit = max_fpr * ranking.negatives
    cdef double width, height, last_tp = 0, last_fp = 0, area = 0
    cdef double unit = 1 / ranking.positives if ranking.weights != NULL else 1.0  # keeps products in range
    cdef Py_ssize_t point
    with nogil:
        while walk.row < ranking.n_rows and last_fp < limit:
            for point in range(advance(ranking, &walk, BLOCK_ROWS, block, 1)):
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
    return min(area / (2 * ranking.negatives * (ranking.positives * unit)), max_fpr)


def average_precision(Ranking ranking not None):
    """The mean of the precision at each positive row."""
    cdef double[BLOCK_ROWS] thresholds, tp, fp
    cdef Points block = Points(&thresholds[0], &tp[0], &fp[0])
    cdef Walk walk = Walk(0, 0, 0)
    cdef double last_tp = 0, area = 0
    cdef double[BLOCK_ROWS] precision
    cdef Py_ssize_t point, count
    with nogil:
        while walk.row < ranking.n_rows:
            count = advance(ranking, &walk, BLOCK_ROWS, block, 1)
            for point in range(count):  # apart from the sum, so that the division is vectorised
                precision[point] = tp[point] / (tp[point] + fp[point])
            for point in range(count):
                area += (tp[point] - last_tp) * precision[point]
                last_tp = tp[point]
    return min(area / ranking.positives, 1.0)
