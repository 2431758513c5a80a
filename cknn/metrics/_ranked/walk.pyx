"""The walk down a `Ranking`, which gives every curve and area. Threads take a section each."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove

from cknn._inputs._arrays cimport doubles, new_vector
from cknn.metrics._ranked.keys cimport PlainRow, WeightedRow, bits_of, row_t, score_of, scores_differ
from cknn.metrics._ranked.ranking cimport Ranking, Section, for_each_section

cnp.import_array()

cdef object INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)

cdef enum:
    BLOCK_ROWS = 1024  # the points of a block stay in the first-level cache

# What a curve holds in the places of tp and fp.
cdef enum Form:
    COUNTS
    INTEGER_COUNTS
    RATES
    RECALL_AND_PRECISION

cdef struct Points:
    double *thresholds
    double *tp
    double *fp

cdef struct Curve:
    Points out  # at infinity
    int step  # 1, or -1 to write backwards from there
    Form form
    bint drop

cdef struct Block:
    double[BLOCK_ROWS + 2] thresholds, tp, fp  # with room for a neighbour on each side


cdef tuple new_columns(Py_ssize_t n_points):
    """Empty (thresholds, tp, fp)."""
    return tuple([new_vector(n_points, cnp.NPY_FLOAT64) for _ in range(3)])


cdef inline Points points_in(tuple columns):
    return Points(doubles(columns[0]), doubles(columns[1]), doubles(columns[2]))


cdef inline Points shifted(Points points, Py_ssize_t offset) noexcept nogil:
    return Points(points.thresholds + offset, points.tp + offset, points.fp + offset)


cdef inline Points points_of(Block *block) noexcept nogil:
    return Points(&block.thresholds[0], &block.tp[0], &block.fp[0])


cdef inline Py_ssize_t pass_rows(
    const row_t *rows, Section *walk, Py_ssize_t stop, Py_ssize_t end, bint is_negative, Points out
) noexcept nogil:
    """`advance` among scores of one sign, of which the last is at row `end - 1`."""
    cdef double weight = 1.0, hit, tp = walk.tp, fp = walk.fp
    cdef Py_ssize_t row, place = 0
    cdef uint64_t key
    for row in range(walk.start, stop):
        key = rows[row].key
        if row_t is WeightedRow:
            weight = rows[row].weight
        hit = weight * <int>(key & 1)
        tp += hit
        fp += weight - hit
        # The next row overwrites this point if it has the same score.
        out.thresholds[place] = score_of(key, is_negative)
        out.tp[place] = tp
        out.fp[place] = fp
        place += row + 1 == end or scores_differ(key, rows[row + 1].key)
    walk.start, walk.tp, walk.fp = stop, tp, fp
    return place


cdef Py_ssize_t advance(Ranking ranking, Section *walk, Py_ssize_t n_rows, Points out) noexcept nogil:
    """Take up to `n_rows` rows off the front of `walk`; write a point after each score, and count them."""
    cdef Py_ssize_t end, count = 0, stop = min(walk.start + n_rows, walk.stop)
    cdef bint is_negative
    cdef Points rest
    while walk.start < stop:
        is_negative = walk.start >= ranking.first_negative
        end = walk.stop if is_negative else min(walk.stop, ranking.first_negative)
        rest = shifted(out, count)
        if ranking.is_weighted:
            count += pass_rows(<WeightedRow *>ranking.rows, walk, min(stop, end), end, is_negative, rest)
        else:
            count += pass_rows(<PlainRow *>ranking.rows, walk, min(stop, end), end, is_negative, rest)
    return count


cdef inline Py_ssize_t next_block(Ranking ranking, Section *walk, Block *block) noexcept nogil:
    return advance(ranking, walk, BLOCK_ROWS, points_of(block))


cdef inline void copy_point(Points source, Py_ssize_t point, Points target, Py_ssize_t place) noexcept nogil:
    target.thresholds[place] = source.thresholds[point]
    target.tp[place] = source.tp[point]
    target.fp[place] = source.fp[point]


cdef Py_ssize_t keep_corners(Points points, Py_ssize_t count, Points kept, bint for_roc) noexcept nogil:
    """Copy the points that make a corner, and count them. The points -1 and `count` are their neighbours.

    An ROC curve drops a point that lies midway between its neighbours, and any other curve one whose
    neighbours have the same recall, as scikit-learn's do. An end's missing neighbour has a tp of NaN.
    """
    cdef const double *tp = points.tp
    cdef const double *fp = points.fp
    cdef double[BLOCK_ROWS + 1] bends
    cdef Py_ssize_t point, n_kept = 0
    for point in range(count):
        if for_roc:
            bends[point] = fabs(tp[point + 1] - tp[point] - (tp[point] - tp[point - 1]))
            bends[point] += fabs(fp[point + 1] - fp[point] - (fp[point] - fp[point - 1]))
        else:
            bends[point] = tp[point + 1] - tp[point - 1]
    for point in range(count):
        copy_point(points, point, kept, n_kept)
        n_kept += bits_of(bends[point]) != 0
    return n_kept


cdef void write_points(
    Ranking ranking, Points points, Py_ssize_t count, Curve curve, Py_ssize_t first
) noexcept nogil:
    """Convert the points in place, and copy them to the curve from its point `first`."""
    cdef double positives = ranking.positives, negatives = ranking.negatives
    cdef double *tp = points.tp
    cdef double *fp = points.fp
    cdef Points out = shifted(curve.out, first * curve.step)
    cdef Py_ssize_t point
    if curve.form == INTEGER_COUNTS:
        for point in range(count):
            (<int64_t *>tp)[point] = <int64_t>tp[point]
            (<int64_t *>fp)[point] = <int64_t>fp[point]
    elif curve.form == RATES:
        for point in range(count):
            tp[point] /= positives
            fp[point] /= negatives
    elif curve.form == RECALL_AND_PRECISION:
        for point in range(count):
            fp[point] = tp[point] / (tp[point] + fp[point])
            tp[point] /= positives
    copy_column(points.thresholds, count, out.thresholds, curve.step)
    copy_column(tp, count, out.tp, curve.step)
    copy_column(fp, count, out.fp, curve.step)


cdef inline void copy_column(const double *source, Py_ssize_t count, double *target, int step) noexcept nogil:
    cdef Py_ssize_t point
    if step == 1:
        memcpy(target, source, count * sizeof(double))
    else:
        for point in range(count):
            target[-point] = source[point]


cdef double write_section(Ranking ranking, Py_ssize_t number, const void *argument) except -1 nogil:
    """Write one section's part of a `Curve`, a block at a time; return the number of its points."""
    cdef Curve curve = (<const Curve *>argument)[0]
    cdef Section walk = ranking.sections[number], next_walk = ranking.sections[number + 1]
    cdef Block block, corners
    cdef Points points = shifted(points_of(&block), 1), ready = points_of(&corners) if curve.drop else points
    cdef Py_ssize_t count, n_judged, n_waiting = 0, n_written = 0
    block.tp[0] = walk.tp if number else NAN
    block.fp[0] = walk.fp
    while walk.start < walk.stop:
        count = n_waiting + advance(ranking, &walk, BLOCK_ROWS - 1, shifted(points, n_waiting))
        if curve.drop and count:
            n_waiting = walk.start < walk.stop  # the last point waits for its neighbour in the next block
            if not n_waiting:
                corners.tp[0] = corners.fp[0] = NAN
                while next_walk.start < next_walk.stop and not next_block(ranking, &next_walk, &corners):
                    pass
                points.tp[count], points.fp[count] = corners.tp[0], corners.fp[0]
            n_judged = count - n_waiting
            count = keep_corners(points, n_judged, ready, curve.form == RATES)
            copy_point(points, n_judged - 1, points, -1)
            copy_point(points, n_judged, points, 0)
        write_points(ranking, ready, count, curve, walk.first_score + 1 + n_written)
        n_written += count
    return n_written


cdef tuple curve_of(Ranking ranking, Form form, int step, bint drop):
    """(thresholds, tp, fp) at infinity and at every score: falling if `step` is 1, and rising if it is -1."""
    cdef tuple columns = new_columns(ranking.n_scores + 1)
    cdef Py_ssize_t top = 0 if step == 1 else ranking.n_scores
    cdef Curve curve = Curve(shifted(points_in(columns), top), step, form, drop)
    cdef double threshold = INFINITY, tp = 0, fp = 0
    write_points(ranking, Points(&threshold, &tp, &fp), 1, curve, 0)
    cdef Py_ssize_t section, size, source, target, n_points = 1
    for section, size in enumerate(map(int, for_each_section(ranking, write_section, &curve))):
        source, target = ranking.sections[section].first_score + 1, n_points
        n_points += size
        if source != target:  # close the gap that dropped points left
            if step == -1:
                source, target = 1 - size - source, 1 - size - target
            for column in columns:
                memmove(doubles(column) + top + target, doubles(column) + top + source, size * sizeof(double))
    if n_points > ranking.n_scores:
        return columns
    kept = slice(n_points) if step == 1 else slice(-n_points, None)
    return columns[0][kept], columns[1][kept], columns[2][kept]


def rising_counts(Ranking ranking not None, bint drop=False):
    """(thresholds, tp, fp) by rising threshold, ending at infinity; int64 counts when unweighted."""
    if not ranking.counts_rows:
        return curve_of(ranking, COUNTS, -1, drop)
    thresholds, tp, fp = curve_of(ranking, INTEGER_COUNTS, -1, drop)
    return thresholds, tp.view(INT64), fp.view(INT64)


def falling_counts(Ranking ranking not None):
    """(thresholds, tp, fp) by falling threshold, from infinity."""
    return curve_of(ranking, COUNTS, 1, False)


def falling_blocks(Ranking ranking not None, Py_ssize_t block_rows):
    """Yield `falling_counts` without infinity, in blocks that reuse memory."""
    cdef Section walk = Section(0, ranking.n_rows, 0, 0, 0)
    cdef Py_ssize_t count, size = min(block_rows, ranking.n_rows)
    cdef tuple columns = new_columns(size)
    thresholds, tp, fp = columns
    while walk.start < walk.stop:
        count = advance(ranking, &walk, size, points_in(columns))
        if count:
            yield thresholds[:count], tp[:count], fp[:count]


def roc_points(Ranking ranking not None, bint drop):
    """(thresholds, true positive rate, false positive rate), by falling threshold."""
    return curve_of(ranking, RATES, 1, drop)


def precision_recall_points(Ranking ranking not None, bint drop):
    """(thresholds, recall, precision) by rising threshold; the last point, (0, 1), has no threshold."""
    thresholds, recall, precision = curve_of(ranking, RECALL_AND_PRECISION, -1, drop)
    cdef Py_ssize_t last = len(thresholds) - 1
    doubles(recall)[last] = 0
    doubles(precision)[last] = 1
    return thresholds[:last], recall, precision


cdef inline double unit_of(Ranking ranking) noexcept nogil:
    """A factor for tp that keeps products of weights in range."""
    return 1.0 if ranking.counts_rows else 1 / ranking.positives


cdef double trapezoids(Ranking ranking, Py_ssize_t number, const void *max_fpr) except -1 nogil:
    """Twice the area under a section's curve of tp * unit against fp."""
    cdef Section walk = ranking.sections[number]
    cdef double limit = (<const double *>max_fpr)[0] * ranking.negatives, unit = unit_of(ranking)
    cdef Block block
    cdef double width, height, last_tp = walk.tp, last_fp = walk.fp, area = 0
    cdef Py_ssize_t point
    while walk.start < walk.stop and last_fp < limit:
        for point in range(next_block(ranking, &walk, &block)):
            width = block.fp[point] - last_fp
            height = block.tp[point]
            if block.fp[point] > limit:
                height = last_tp + (height - last_tp) * ((limit - last_fp) / width)
                return area + (limit - last_fp) * ((last_tp + height) * unit)
            area += width * ((last_tp + height) * unit)
            last_tp = height
            last_fp = block.fp[point]
    return area


def roc_area(Ranking ranking not None, double max_fpr=1.0):
    """The area under the ROC curve up to a false positive rate."""
    cdef double total = sum(for_each_section(ranking, trapezoids, &max_fpr))
    return min(total / (2 * ranking.negatives * (ranking.positives * unit_of(ranking))), max_fpr)


cdef double precision_steps(Ranking ranking, Py_ssize_t number, const void *_) except -1 nogil:
    """The sum of the precision at each positive row of a section, times its weight."""
    cdef Section walk = ranking.sections[number]
    cdef Block block
    cdef double[BLOCK_ROWS] precision
    cdef double last_tp = walk.tp, area = 0
    cdef Py_ssize_t point, count
    while walk.start < walk.stop:
        count = next_block(ranking, &walk, &block)
        for point in range(count):  # apart from the sum, so that the division is vectorised
            precision[point] = block.tp[point] / (block.tp[point] + block.fp[point])
        for point in range(count):
            area += (block.tp[point] - last_tp) * precision[point]
            last_tp = block.tp[point]
    return area


def average_precision(Ranking ranking not None):
    """The mean of the precision at each positive row."""
    return min(sum(for_each_section(ranking, precision_steps, NULL)) / ranking.positives, 1.0)
