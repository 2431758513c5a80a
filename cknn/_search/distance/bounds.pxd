# Lower bounds on the distance from a query to points or to boxes, one to a lane.
#
# Why they are safe. Each is the norm of the coordinate gaps, computed by differences in `real`.
# - A gap to a box is no larger than the gap to any point in it, and every norm grows with each gap.
# - A sum of `width` non-negative terms is off by a relative (width + 4) * epsilon at most. The gauge's
#   stretch covers that, and the rounding of the distance of record, several times over.
# - Rounding the query to `real` moves it by a length that is measured, and becomes the gauge's slack.
# - An overflowing gap, scale or sum is capped at REAL_MAX, which only lowers the bound. Underflow raises a
#   term by less than REAL_MIN, which the gauge's floor covers.
# - For other p, each logarithm and power of two is within 7e-6 in the exponent, rounding included. A term
#   is then that of a gap off by 2e-5, and the sum and its root add 2e-5 / p. The stretch allows 5e-5 each.
#   Whole and half powers are multiplied out, which errs by less.
from libc.float cimport DBL_MIN
from libc.math cimport exp2, fabs, pow

from cknn._search.distance.distance cimport ABSOLUTES, MISMATCHES, POWERS, SQUARES, Distance, Norm, is_mapped
from cknn._search.results.shortlist cimport Gauge
from cknn._search.simd.simd cimport (
    EXPONENT_BIAS, LANES, REAL_EPSILON, REAL_MAX, REAL_MIN, real, v_abs, v_add, v_and, v_at_most, v_div,
    v_fma, v_load, v_max, v_min, v_mul, v_or, v_round, v_shift_down, v_shift_up, v_splat, v_sqrt, v_sub, vec,
)

cdef enum:
    MOST_VECTORS = 8


cdef struct LaneMetric:
    Py_ssize_t width
    const real* scales  # NULL when unweighted
    real p
    int halves  # 2 p, if that is a small whole number, and otherwise 0
    real line_error
    Gauge gauge  # without any query's slack


cdef inline void prepare_metric(
    const Distance* distance, double unit, LaneMetric* metric, real* scales
) noexcept nogil:
    cdef Py_ssize_t column, width = distance.point_width
    cdef double scale, rounding = 4.0 * (width + 8) * REAL_EPSILON + 1e-12
    metric.width = width
    metric.scales = NULL
    metric.p = metric.line_error = 1
    metric.halves = 0
    if distance.scales != NULL or unit != 1:
        for column in range(width):
            scale = unit if distance.scales == NULL else unit * distance.scales[column]
            scales[column] = min(scale, REAL_MAX) * (scale > REAL_MIN)
        metric.scales = scales
    metric.gauge = Gauge(
        form=distance.norm, p=1, unit=unit, slack=0, stretch=1 + rounding, floor=2.0 * width * REAL_MIN
    )
    if unit > 1:
        # A distance of record below this has lost digits.
        metric.gauge.slack = DBL_MIN * unit
    if is_mapped(distance):
        # The points were rounded to `real`.
        metric.gauge.slack = 2 * REAL_EPSILON + distance.point_error
    if distance.norm == POWERS:
        # A norm falls as p grows, so a larger p still bounds it. Beyond 1e20 nothing changes.
        metric.p = min(max(distance.p, 1e-3), 1e20)
        if 1 < distance.p <= 5 and 2 * distance.p == <int>(2 * distance.p):
            metric.halves = <int>(2 * distance.p)
        metric.line_error = 5e-5 + 4 * rounding
        metric.gauge.p = metric.p
        metric.gauge.stretch = exp2(5e-5 + (5e-5 + 2 * rounding) / metric.p)


cdef inline void prepare_query(
    const LaneMetric* metric, const double* point, real* rounded, Gauge* gauge
) noexcept nogil:
    cdef Py_ssize_t column
    cdef double moved = 0, gap
    gauge[0] = metric.gauge
    for column in range(metric.width):
        # Moving a query in to REAL_MAX only brings it nearer to every point.
        gap = min(max(point[column], -REAL_MAX), REAL_MAX)
        rounded[column] = gap
        gap = fabs(gap - rounded[column])
        moved += gap if metric.scales == NULL else gap * metric.scales[column]
    if moved and gauge.form != MISMATCHES:
        gauge.slack += moved * pow(metric.width, 1 / gauge.p) if gauge.p < 1 else moved


cdef inline vec v_log2(vec a) noexcept nogil:
    """For normal numbers. Zero and subnormals give about -EXPONENT_BIAS."""
    cdef vec whole = v_splat(1 / REAL_EPSILON)
    cdef vec exponent = v_sub(v_or(v_shift_down(a), whole), v_splat(1 / REAL_EPSILON + EXPONENT_BIAS))
    cdef vec mantissa_bits = v_splat(REAL_MIN * (1 - REAL_EPSILON))
    cdef vec fraction = v_sub(v_or(v_and(a, mantissa_bits), v_splat(1)), v_splat(1))
    cdef vec series = v_fma(fraction, v_splat(-0.02645745), v_splat(0.12345148))
    series = v_fma(series, fraction, v_splat(-0.27953813))
    series = v_fma(series, fraction, v_splat(0.4582708))
    series = v_fma(series, fraction, v_splat(-0.71828192))
    series = v_fma(series, fraction, v_splat(1.44255314))
    return v_fma(series, fraction, exponent)


cdef inline vec v_exp2(vec a) noexcept nogil:
    """For values from -60 to 0."""
    cdef vec exponent = v_round(a)
    cdef vec fraction = v_sub(a, exponent)
    cdef vec series = v_fma(fraction, v_splat(0.00957012), v_splat(0.05591792))
    series = v_fma(series, fraction, v_splat(0.24024745))
    series = v_fma(series, fraction, v_splat(0.69312181))
    series = v_fma(series, fraction, v_splat(0.99999926))
    return v_mul(series, v_shift_up(v_add(exponent, v_splat(1 / REAL_EPSILON + EXPONENT_BIAS))))


cdef inline vec by_multiplying(vec base, int halves) noexcept nogil:
    """base ** (halves / 2), for 3 to 10 halves."""
    cdef vec square = v_mul(base, base)
    cdef vec power = base if halves < 4 else square if halves < 8 else v_mul(square, square)
    if halves >= 4 and halves & 2:
        power = v_mul(power, base)
    return v_mul(power, v_sqrt(base)) if halves & 1 else power


cdef inline vec v_presence(vec gap) noexcept nogil:
    """1 for an ordinary gap, falling to 0 as the gap does near the bottom of the range."""
    return v_min(v_mul(gap, v_splat(REAL_EPSILON / REAL_MIN)), v_splat(1))


cdef inline vec gaps(
    Norm norm,
    const LaneMetric* metric,
    const real* query,
    const real* lows,
    Py_ssize_t to_highs,
    Py_ssize_t column,
) noexcept nogil:
    cdef vec coordinate = v_splat(query[column])
    cdef vec gap
    if to_highs:
        gap = v_sub(v_min(v_max(coordinate, v_load(lows)), v_load(lows + to_highs)), coordinate)
    else:
        gap = v_sub(coordinate, v_load(lows))
    if norm == SQUARES and metric.scales == NULL:
        return gap
    gap = v_presence(v_abs(gap)) if norm == MISMATCHES else v_abs(gap)
    if metric.scales == NULL:
        return gap
    return v_mul(v_min(gap, v_splat(REAL_MAX)), v_splat(metric.scales[column]))


cdef inline void log_norms(
    bint multiplying,
    const LaneMetric* metric,
    const real* query,
    const real* lows,
    Py_ssize_t to_highs,
    Py_ssize_t stride,
    Py_ssize_t n_vectors,
    vec* bounds,
) noexcept nogil:
    """Replace each lane's largest gap by the base-2 logarithm of the p-norm of its gaps.

    Powers are taken of gap / largest gap, so that they stay in range for any p.
    """
    cdef vec sums[MOST_VECTORS]
    cdef vec per_largest[MOST_VECTORS]
    cdef Py_ssize_t column, vector
    cdef vec gap, exponent, ratio
    for vector in range(n_vectors):
        if multiplying:
            gap = v_min(v_max(bounds[vector], v_splat(REAL_MIN)), v_splat(REAL_MAX))
            per_largest[vector] = v_div(v_splat(1), gap)
        bounds[vector] = v_log2(bounds[vector])
        sums[vector] = v_splat(0)
    for column in range(metric.width):
        for vector in range(n_vectors):
            gap = gaps(POWERS, metric, query, lows + column * stride + vector * LANES, to_highs, column)
            if multiplying:
                ratio = v_min(v_mul(gap, per_largest[vector]), v_splat(1))
                sums[vector] = v_add(sums[vector], by_multiplying(ratio, metric.halves))
            else:
                exponent = v_mul(v_sub(v_log2(gap), bounds[vector]), v_splat(metric.p))
                exponent = v_min(v_max(exponent, v_splat(-60)), v_splat(0))
                sums[vector] = v_fma(v_exp2(exponent), v_presence(gap), sums[vector])
    for vector in range(n_vectors):
        bounds[vector] = v_fma(v_log2(sums[vector]), v_splat(1 / metric.p), bounds[vector])


cdef inline void lower_bounds(
    Norm norm,
    const LaneMetric* metric,
    const real* query,
    const real* lows,
    Py_ssize_t to_highs,
    Py_ssize_t stride,
    Py_ssize_t n_vectors,
    vec* bounds,
) noexcept nogil:
    """Bounds to the boxes whose highs follow their lows by `to_highs`, or if that is 0, to points."""
    cdef Py_ssize_t column, vector
    cdef const real* place
    cdef vec gap
    for vector in range(n_vectors):
        bounds[vector] = v_splat(0)
    for column in range(metric.width):
        for vector in range(n_vectors):
            place = lows + column * stride + vector * LANES
            gap = gaps(norm, metric, query, place, to_highs, column)
            if norm == SQUARES:
                bounds[vector] = v_fma(gap, gap, bounds[vector])
            elif norm == ABSOLUTES or norm == MISMATCHES:
                bounds[vector] = v_add(bounds[vector], gap)
            else:
                bounds[vector] = v_max(bounds[vector], gap)

    if norm == POWERS and metric.halves:
        log_norms(True, metric, query, lows, to_highs, stride, n_vectors, bounds)
    elif norm == POWERS:
        log_norms(False, metric, query, lows, to_highs, stride, n_vectors, bounds)
    for vector in range(n_vectors):
        bounds[vector] = v_min(bounds[vector], v_splat(REAL_MAX))


cdef inline unsigned may_be_within(
    const LaneMetric* metric,
    int m,
    const real* query,
    const real* points,
    Py_ssize_t stride,
    double log_radius,
) noexcept nogil:
    """For p > 1, a bit for each of MOST_VECTORS vectors that may hold a point within the radius.

    This needs no logarithm per column. With S(r) the sum of the gaps' r-th powers, log S is convex in r
    (Hoelder's inequality), so outside two whole powers it lies above the line through them:

        log S(p) >= log S(m) + (p - m) (log S(m) - log S(m - 1)),   for p >= m or p <= m - 1.

    Gaps are in radii, so a point is within if log S(p) <= 0. Capping them at 2 keeps the powers in range
    and only lowers S(p). The sums start just above zero, by far too little to lift the line to 0.
    """
    cdef vec lower[MOST_VECTORS]
    cdef vec upper[MOST_VECTORS]
    cdef vec gap, power, line
    cdef Py_ssize_t column, vector
    cdef vec per_radius = v_splat(min(exp2(-log_radius), REAL_MAX))
    cdef unsigned chosen = 0
    if log_radius > EXPONENT_BIAS - 4:
        return (1 << MOST_VECTORS) - 1
    for vector in range(MOST_VECTORS):
        lower[vector] = v_splat(1e-20)
        upper[vector] = v_splat(1e-30)
    for column in range(metric.width):
        for vector in range(MOST_VECTORS):
            gap = gaps(POWERS, metric, query, points + column * stride + vector * LANES, 0, column)
            power = gap = v_min(v_mul(gap, per_radius), v_splat(2))
            for _ in range(m - 2):
                power = v_mul(power, gap)
            lower[vector] = v_add(lower[vector], power)
            upper[vector] = v_fma(power, gap, upper[vector])
    for vector in range(MOST_VECTORS):
        line = v_log2(upper[vector])
        line = v_fma(v_sub(line, v_log2(lower[vector])), v_splat(metric.p - m), line)
        chosen |= <unsigned>(v_at_most(line, v_splat(metric.p * metric.line_error)) != 0) << vector
    return chosen
