# The byte filter: lower bounds from a block of queries to one panel of rows.
#
# Write q' and x' for what the codes of a query q and a row x stand for, and e(q), e(x) for their errors.
# By the triangle inequality, |q - x| >= |q' - x'| - e(q) - e(x), and |q' - x'| comes from one byte sum:
#
#   squares     |q' - x'|^2 = |q'|^2 + |x'|^2 - 2 step(q) step(x) (sum of products)
#   absolutes   |q' - x'|   = (sum of q's codes) + (sum of x's codes) - 2 (sum of minima)
#   largest     |q' - x'|   = the largest gap
#
# Clamping keeps order, so in each column the gap is the clamped gap plus the gap between what was cut
# off. For absolutes, the difference between the two points' total excess may therefore be added.
#
# Only the part of the query's error along x' matters, which gives a second bound for squares:
#
#   |q - x'|^2 >= |q|^2 + |x'|^2 - 2 q'.x' - 2 e(q) |x'|
#
# It is the tighter one when |x'| < |q - x'|. A query far from the data uses it throughout, with
# LENGTH_PER_ERROR * e(x) for |x'|. In many columns, where even neighbours are far, hits try it too.
#
# The byte sums are exact. The float arithmetic after them errs by less than `float_rounding` times
# |q|^2 + |x'|^2, which is taken off those terms beforehand, and the errors are rounded up.
from libc.math cimport sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t

from cknn._search.byte_scan.codes cimport (
    GROUP_BYTES, LARGEST_CODE, LENGTH_PER_ERROR, PANEL_HEADER_BYTES, PANEL_ROWS, Coded, centre_point, encode,
    float_rounding, groups_of, project, spans_of, step_for,
)
from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, Quantization
from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, Norm, prefetch
from cknn._search.results.shortlist cimport Gauge, Shortlist, add
from cknn._search.simd.simd cimport (
    LANES, QUERY_CODE_LIMIT, REAL_EPSILON, ROW_BIAS, SHORT_SUMS, SPAN_GROUPS, TILE_QUERIES, TILE_VECTORS,
    b_accumulate, b_add, b_dot, b_first_sum, b_gap, b_largest, b_load, b_max, b_min, b_splat, b_to_real,
    b_widen, count_bits, ivec, real, v_abs, v_add, v_at_most, v_compress, v_fma, v_load, v_max, v_min, v_mul,
    v_splat, v_sqrt, v_store, v_sub, vec,
)
from cknn._search.tree.layout cimport Node


cdef enum:
    SECOND_BOUND_WIDTH = 96


cdef struct Probe:
    # All that the tile reads of a query. In memory, its codes follow this struct, and the sums that
    # its spans start from precede it, the first last.
    real minus_gain
    real minus_error_weight
    real threshold
    real excess
    real reach  # the limit on squared distances between sketches
    int32_t scanner
    const Node* home


cdef struct Scanner:
    Shortlist shortlist  # first, so that a list of scanners is a list of shortlists
    Probe* probe
    Py_ssize_t wasted
    real offset
    real cross  # what a row's error costs a far query
    real error
    real surplus  # |q|^2 - |q'|^2
    real length_weight  # 2 e(q) if the second bound is worth trying, and otherwise 0
    real caution  # how far beyond its best estimate a row's distance is guessed, as a share of the errors
    real length  # |q|
    real sketch_error
    real sketch[SKETCH_WIDTH]


cdef inline int32_t* first_sum(const Probe* probe, Py_ssize_t span) noexcept nogil:
    return <int32_t*>probe - 1 - span


cdef inline void cancel_row_bias(Probe* probe, Py_ssize_t n_groups) noexcept nogil:
    cdef const int8_t* codes = <const int8_t*>(probe + 1)
    cdef Py_ssize_t span, group
    cdef int32_t low, high
    for span in range(spans_of(n_groups)):
        low = high = 0
        for group in range(span * SPAN_GROUPS, min((span + 1) * SPAN_GROUPS, n_groups)):
            low += codes[4 * group] + codes[4 * group + 1]
            high += codes[4 * group + 2] + codes[4 * group + 3]
        first_sum(probe, span)[0] = b_first_sum(-ROW_BIAS * low, -ROW_BIAS * high)


cdef inline void prepare_scanner(
    const Distance* distance, const Quantization* quantization, const double* point, real* coordinates,
    Scanner* scanner,
) noexcept nogil:
    cdef Probe* probe = scanner.probe
    cdef uint8_t* codes = <uint8_t*>(probe + 1)
    cdef Py_ssize_t width = distance.point_width
    cdef double rounding = float_rounding(distance)
    cdef Coded coded
    centre_point(distance, quantization, point, coordinates)
    if quantization.axes != NULL:
        project(quantization.axes, width, coordinates, scanner.sketch)
    scanner.shortlist.gauge = Gauge(
        form=ABSOLUTES, p=1, unit=quantization.unit, slack=1e-9 + quantization.unit * distance.point_error,
        stretch=1 + 8 * rounding, floor=0,
    )
    # Rounding errors are independent, so only about 1 / sqrt(width) of them lies along any one line.
    scanner.caution = 1 if distance.norm == LARGEST else min(2.5 / sqrt(width), 1.0)
    scanner.cross = scanner.length_weight = 0
    if distance.norm != SQUARES:
        encode(distance.norm, width, coordinates, 1, LARGEST_CODE, codes, &coded)
        probe.excess = coded.excess
        probe.minus_gain = -2 if distance.norm == ABSOLUTES else 1
        scanner.offset = coded.code_sum if distance.norm == ABSOLUTES else 0
        scanner.error = coded.error
        return

    cdef real step = step_for(coordinates, width, QUERY_CODE_LIMIT)
    encode(SQUARES, width, coordinates, step, 0, codes, &coded)
    cancel_row_bias(probe, groups_of(distance))
    probe.minus_gain = -2 * step
    scanner.offset = coded.coded_squares * (1 - rounding)
    scanner.error = coded.error
    # Each coordinate of a sketch errs by under `rounding` times the point's length, and a row within
    # the limit is no longer than the query plus the limit. The gauge's stretch covers the latter.
    scanner.length = sqrt(coded.squares)
    scanner.sketch_error = SKETCH_WIDTH * rounding * scanner.length
    if coded.squares > 9 * quantization.typical_norm * quantization.typical_norm:
        scanner.offset = coded.squares * (1 - rounding)
        scanner.cross = 2 * LENGTH_PER_ERROR * coded.error
        scanner.error = REAL_EPSILON * sqrt(coded.squares)
    elif width >= SECOND_BOUND_WIDTH:
        scanner.surplus = (coded.squares - coded.coded_squares) * (1 - rounding)
        scanner.length_weight = 2 * coded.error * (1 + 2 * rounding)


cdef inline void aim(Norm norm, Scanner* scanner) noexcept nogil:
    """Restate the shortlist's limit as the tile's test: sum - error_weight * e(x) <= threshold."""
    cdef Probe* probe = scanner.probe
    # No two clamped points are 1e18 apart, and its square is still a float.
    cdef double limit = min(scanner.shortlist.limit, 1e18)
    cdef double radius = limit + scanner.error
    if norm == SQUARES:
        probe.minus_error_weight = -2 * radius - scanner.cross
        probe.threshold = radius * radius - scanner.offset
        probe.reach = (limit + scanner.sketch_error) * (limit + scanner.sketch_error)
    else:
        probe.minus_error_weight = -1
        probe.threshold = radius - scanner.offset


cdef inline void sum_span(
    Norm norm, const char* panel, Py_ssize_t group, Py_ssize_t stop, Py_ssize_t span, Probe** probes,
    Py_ssize_t n_probes, const char* upcoming, ivec* out,
) noexcept nogil:
    """Add some groups to the byte sums. They stay in registers until the end."""
    cdef ivec sums[TILE_QUERIES][TILE_VECTORS]
    cdef ivec rows[TILE_VECTORS]
    cdef const int32_t* codes[TILE_QUERIES]
    cdef Py_ssize_t query, vector
    cdef ivec code, total
    for query in range(n_probes):
        codes[query] = <const int32_t*>(probes[query] + 1)
        for vector in range(TILE_VECTORS):
            sums[query][vector] = b_splat(first_sum(probes[query], span)[0] if norm == SQUARES else 0)
    while True:
        prefetch(upcoming + 64 * group)
        for vector in range(TILE_VECTORS):
            rows[vector] = b_load(panel + PANEL_HEADER_BYTES + group * GROUP_BYTES + vector * sizeof(ivec))
        for query in range(n_probes):
            code = b_splat(codes[query][group])
            for vector in range(TILE_VECTORS):
                if norm == SQUARES:
                    sums[query][vector] = b_dot(sums[query][vector], rows[vector], code)
                elif norm == ABSOLUTES:
                    sums[query][vector] = b_accumulate(sums[query][vector], b_min(rows[vector], code))
                else:
                    sums[query][vector] = b_max(sums[query][vector], b_gap(rows[vector], code))
        group += 1
        if group == stop:
            break
    for query in range(n_probes):
        for vector in range(TILE_VECTORS):
            total = b_largest(sums[query][vector]) if norm == LARGEST else b_widen(sums[query][vector])
            out[vector] = b_add(out[vector], total) if span else total
        out += TILE_VECTORS


cdef inline void sum_tile(
    Norm norm, const char* panel, Py_ssize_t n_groups, Probe** probes, Py_ssize_t n_probes,
    const char* upcoming, ivec* out,
) noexcept nogil:
    """The byte sums of a few probes with a panel's rows."""
    cdef Py_ssize_t length = SPAN_GROUPS if SHORT_SUMS and norm != LARGEST else n_groups
    cdef Py_ssize_t span = 0, stop = min(length, n_groups)
    sum_span(norm, panel, 0, stop, 0, probes, n_probes, upcoming, out)
    while stop < n_groups:
        span += 1
        stop = min(stop + length, n_groups)
        sum_span(norm, panel, span * length, stop, span, probes, n_probes, upcoming, out)


cdef inline vec scaled_sums(
    Norm norm, const char* panel, const Probe* probe, const ivec* sums, Py_ssize_t vector
) noexcept nogil:
    """For one vector of rows, the distance between codes, less the query's offset."""
    cdef const real* steps = <const real*>panel + vector * LANES
    cdef vec value = b_to_real(sums[vector])
    if norm == SQUARES:
        value = v_mul(value, v_load(steps))
    value = v_fma(value, v_splat(probe.minus_gain), v_load(steps + PANEL_ROWS))
    if norm == ABSOLUTES:
        value = v_add(value, v_abs(v_sub(v_load(steps), v_splat(probe.excess))))
    return value


cdef inline vec row_errors(const char* panel, Py_ssize_t vector) noexcept nogil:
    return v_load(<const real*>panel + 2 * PANEL_ROWS + vector * LANES)


cdef inline bint may_be_near(
    Norm norm, const char* panel, const Probe* probe, const ivec* sums
) noexcept nogil:
    cdef Py_ssize_t vector
    cdef vec value, least
    for vector in range(TILE_VECTORS):
        value = scaled_sums(norm, panel, probe, sums, vector)
        value = v_fma(row_errors(panel, vector), v_splat(probe.minus_error_weight), value)
        least = v_min(least, value) if vector else value
    return v_at_most(least, v_splat(probe.threshold)) != 0


cdef inline vec second_bounds(
    const Scanner* scanner, const char* panel, Py_ssize_t vector, vec squares
) noexcept nogil:
    """From the squared distances between codes. NaN where the bound would be negative."""
    cdef vec errors = row_errors(panel, vector)
    cdef vec lengths = v_sqrt(v_fma(errors, errors, v_load(<const real*>panel + PANEL_ROWS + vector * LANES)))
    squares = v_fma(lengths, v_splat(-scanner.length_weight), v_add(squares, v_splat(scanner.surplus)))
    return v_sub(v_sqrt(squares), errors)


cdef inline void shortlist_hit(
    Norm norm, const ivec* sums, const char* panel, Py_ssize_t first_position, Scanner* scanner
) noexcept nogil:
    cdef Shortlist* shortlist = &scanner.shortlist
    cdef Py_ssize_t vector, size = shortlist.size
    cdef vec errors, estimates, bounds, shared, squares
    cdef unsigned mask
    for vector in range(TILE_VECTORS):
        errors = row_errors(panel, vector)
        estimates = bounds = v_add(
            scaled_sums(norm, panel, scanner.probe, sums, vector), v_splat(scanner.offset)
        )
        if norm == SQUARES:
            estimates = v_fma(errors, errors, estimates)
            bounds = v_fma(errors, v_splat(-scanner.cross), estimates)
            squares = bounds
            bounds = v_sqrt(v_max(bounds, v_splat(0)))
            estimates = v_sqrt(v_max(estimates, v_splat(0))) if scanner.cross else bounds
        bounds = v_sub(bounds, v_add(errors, v_splat(scanner.error)))
        estimates = v_fma(v_sub(estimates, bounds), v_splat(scanner.caution), estimates)
        if norm == SQUARES and scanner.length_weight:
            bounds = v_max(second_bounds(scanner, panel, vector, squares), bounds)
        mask = v_at_most(bounds, v_splat(shortlist.limit))
        if norm == ABSOLUTES:
            # Two points' excesses mostly lie in different columns, and then add up.
            shared = v_min(v_load(<const real*>panel + vector * LANES), v_splat(scanner.probe.excess))
            estimates = v_fma(shared, v_splat(2), estimates)
        v_store(shortlist.estimates + size, v_compress(estimates, mask))
        add(shortlist, size, bounds, mask, first_position + vector * LANES)
        size += count_bits(mask)
    shortlist.size = size
