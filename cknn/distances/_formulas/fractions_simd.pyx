# lanes: float32
"""The distances that divide, and so are no norm: nan_euclidean, Gower, Canberra and Bray-Curtis.

Each is bounded by its own formula in floats, on points that `place_columns` makes. Why that is safe:
- Clamping a coordinate widens no gap, and raises no term of Canberra's. Sizes are summed unclamped.
- Rounding moves a coordinate by under REAL_EPSILON / 2 of itself. A row's is no larger than the query's
  plus their gap, so the gauge's stretch covers all but the query's share, which is its slack.
- A denominator is only ever raised, by FAINT or by what its rounding could have taken off.
- Underflow changes a sum by far less than FAINT squared.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, sqrt

from cknn._search.distance.bounds cimport MOST_VECTORS
from cknn._search.distance.distance cimport SQUARES, Coordinates, Distance
from cknn._search.float_scan.formula cimport PANEL_STRIDE, PanelFormula, PanelQuery
from cknn._search.results.shortlist cimport Gauge
from cknn._search.simd.simd cimport (
    LANES, REAL_EPSILON, REAL_MAX, REAL_MIN, real, v_abs, v_add, v_at_most, v_div, v_fma, v_load, v_max,
    v_min, v_mul, v_splat, v_sub, vec,
)
from cknn.distances._formulas.terms cimport (
    BRAY_CURTIS, CANBERRA, GOWER, KNOWN_SQUARES, VALUES, Fraction, Term, add_terms,
)

cdef real FAINT = 1e-15
cdef double FARTHEST = 1e15


cdef inline void place_columns(const Distance* distance, const double* row, real* point) noexcept nogil:
    """The calibration is the centre halved and then the scales doubled, so that nothing overflows."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef const double* centre = distance.calibration
    cdef double value
    for column in range(width):
        value = (0.5 * row[column] - centre[column]) * centre[width + column]
        value = FARTHEST if value > FARTHEST else value
        point[column] = -FARTHEST if value < -FARTHEST else value
    point[width] = 0


cdef inline vec line(const real* panel, Py_ssize_t column, Py_ssize_t vector) noexcept nogil:
    return v_load(panel + column * PANEL_STRIDE + vector * LANES)


cdef inline void clear(vec* sums) noexcept nogil:
    cdef Py_ssize_t vector
    for vector in range(MOST_VECTORS):
        sums[vector] = v_splat(0)


cdef inline bint any_within(const vec* sums, real limit) noexcept nogil:
    cdef Py_ssize_t vector
    cdef vec least = sums[0]
    for vector in range(1, MOST_VECTORS):
        least = v_min(least, sums[vector])
    return v_at_most(least, v_splat(limit)) != 0


# Rows with gaps. A point ends with the total weight of the columns that it has.


cdef inline real weight_of(Term term, const Distance* distance, Py_ssize_t column) noexcept nogil:
    return distance.parameters[column] if term == GOWER else 1


cdef inline bint is_category(Term term, const Distance* distance, Py_ssize_t column) noexcept nogil:
    return term == GOWER and distance.parameters[distance.n_features + column] == 0


cdef inline real list_known_columns(Term term, const Distance* distance, PanelQuery* query) noexcept nogil:
    """The query's known columns come first, and its gaps after. Returns the slack of one coordinate."""
    cdef Py_ssize_t column, first_gap = distance.n_features
    cdef real largest = 0
    query.n_listed = 0
    for column in range(distance.n_features):
        if query.point[column] != query.point[column]:
            first_gap -= 1
            query.columns[first_gap] = column
            continue
        query.columns[query.n_listed] = column
        query.n_listed += 1
        # Equal codes round alike, and others count for 1 at most.
        if not is_category(term, distance, column):
            largest = max(largest, <real>fabs(query.point[column]))
    return 2 * REAL_EPSILON * largest + FAINT


cdef inline void shared_weights(
    Term term, const Distance* distance, const PanelQuery* query, const real* panel, vec* shared
) noexcept nogil:
    """Each row's weight, less that of its known columns among the query's gaps."""
    cdef Py_ssize_t item, column, vector
    cdef vec weight, if_known, zero = v_splat(0)
    for vector in range(MOST_VECTORS):
        shared[vector] = line(panel, distance.n_features, vector)
    for item in range(query.n_listed, distance.n_features):
        column = query.columns[item]
        weight = v_splat(weight_of(term, distance, column))
        for vector in range(MOST_VECTORS):
            if_known = v_max(v_fma(line(panel, column, vector), zero, weight), zero)
            shared[vector] = v_sub(shared[vector], if_known)


cdef double exact_nan_euclidean(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef double scale = 1, width = distance.n_features
    cdef Fraction sums = add_terms(KNOWN_SQUARES, distance, query.values, row, 1)
    if sums.bottom == 0:
        return INFINITY
    if not distance.least_safe_sum <= sums.top * width <= DBL_MAX:
        scale = 2.0**-600 if sums.top > 1 else 2.0**600
        sums = add_terms(KNOWN_SQUARES, distance, query.values, row, scale)
    return sqrt(sums.top if sums.bottom == width else sums.top * width / sums.bottom) / scale


cdef void place_nan_euclidean(const Distance* distance, const double* row, real* point) noexcept nogil:
    cdef Py_ssize_t column
    cdef int n_known = 0
    place_columns(distance, row, point)
    for column in range(distance.n_features):
        n_known += point[column] == point[column]
    point[distance.n_features] = n_known


cdef void prepare_nan_euclidean(const Distance* distance, PanelQuery* query, Gauge* gauge) noexcept nogil:
    """The bound is the mean square over the shared columns."""
    gauge.form = SQUARES
    gauge.unit = 0.5 * distance.calibration[distance.n_features] / sqrt(distance.n_features)
    gauge.slack = list_known_columns(KNOWN_SQUARES, distance, query)


cdef bint bound_nan_euclidean(
    const Distance* distance, const PanelQuery* query, const real* panel, real limit, vec* bounds
) noexcept nogil:
    cdef vec sums[MOST_VECTORS]
    cdef vec shared[MOST_VECTORS]
    cdef Py_ssize_t item = 0, stop, column, vector
    cdef vec gap
    clear(sums)
    while item < query.n_listed:
        stop = query.n_listed if query.n_listed - item < 48 else item + 32
        while item < stop:
            column = query.columns[item]
            for vector in range(MOST_VECTORS):
                gap = v_sub(line(panel, column, vector), v_splat(query.point[column]))
                sums[vector] = v_max(v_fma(gap, gap, sums[vector]), sums[vector])  # NaN adds nothing
            item += 1
        # No row shares more columns than the query has.
        if not any_within(sums, limit * query.n_listed):
            return False
    shared_weights(KNOWN_SQUARES, distance, query, panel, shared)
    for vector in range(MOST_VECTORS):
        # With nothing shared this divides by zero, as it should.
        gap = v_div(v_add(sums[vector], v_splat(REAL_MIN)), shared[vector])
        bounds[vector] = v_min(gap, v_splat(REAL_MAX))
    return True


cdef double exact_gower(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef Fraction sums = add_terms(GOWER, distance, query.values, row, 1)
    return sums.top / sums.bottom if sums.bottom > 0 else INFINITY


cdef void place_gower(const Distance* distance, const double* row, real* point) noexcept nogil:
    cdef Py_ssize_t column, width = distance.n_features
    cdef double weight = 0
    place_columns(distance, row, point)
    for column in range(width):
        weight += distance.parameters[column] if row[column] == row[column] else 0
    point[width] = weight * (1 + (width + 4) * <double>REAL_EPSILON) + FAINT


cdef void prepare_gower(const Distance* distance, PanelQuery* query, Gauge* gauge) noexcept nogil:
    gauge.slack = list_known_columns(GOWER, distance, query)
    # So that a guess allows for what was added to the weights, unless most of them are unshared.
    gauge.stretch *= gauge.stretch


cdef bint bound_gower(
    const Distance* distance, const PanelQuery* query, const real* panel, real _limit, vec* bounds
) noexcept nogil:
    cdef vec sums[MOST_VECTORS]
    cdef vec shared[MOST_VECTORS]
    cdef Py_ssize_t item, column, vector
    cdef vec gap, weight, most
    clear(sums)
    for item in range(query.n_listed):
        column = query.columns[item]
        weight = v_splat(weight_of(GOWER, distance, column))
        most = v_splat(1 if is_category(GOWER, distance, column) else FARTHEST)
        for vector in range(MOST_VECTORS):
            gap = v_abs(v_sub(line(panel, column, vector), v_splat(query.point[column])))
            sums[vector] = v_fma(v_min(v_max(gap, v_splat(0)), most), weight, sums[vector])
    shared_weights(GOWER, distance, query, panel, shared)
    for vector in range(MOST_VECTORS):
        bounds[vector] = v_div(sums[vector], v_max(shared[vector], v_splat(FAINT)))
    return True


# Gaps over sizes. These have a centre of 0, so rounding moves each fraction by under REAL_EPSILON.


cdef double exact_canberra(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    return add_terms(CANBERRA, distance, query.values, row, 1).top


cdef void prepare_canberra(const Distance* distance, PanelQuery* _query, Gauge* gauge) noexcept nogil:
    gauge.slack = 2 * REAL_EPSILON * distance.n_features


cdef bint bound_canberra(
    const Distance* distance, const PanelQuery* query, const real* panel, real limit, vec* bounds
) noexcept nogil:
    """Two columns share a division. The 0 that ends a point makes up an odd pair."""
    cdef vec sums[MOST_VECTORS]
    cdef vec gaps[2]
    cdef vec sizes[2]
    cdef Py_ssize_t pair, side, vector
    cdef real value
    cdef vec row
    clear(sums)
    for pair in range((distance.n_features + 1) >> 1):
        for vector in range(MOST_VECTORS):
            for side in range(2):
                row, value = line(panel, 2 * pair + side, vector), query.point[2 * pair + side]
                gaps[side] = v_abs(v_sub(row, v_splat(value)))
                sizes[side] = v_add(v_abs(row), v_add(v_abs(v_splat(value)), v_splat(FAINT)))
            row = v_div(v_fma(gaps[0], sizes[1], v_mul(gaps[1], sizes[0])), v_mul(sizes[0], sizes[1]))
            sums[vector] = v_add(sums[vector], row)
        if pair & 7 == 7 and not any_within(sums, limit):
            return False
    for vector in range(MOST_VECTORS):
        bounds[vector] = sums[vector]
    return True


cdef double exact_bray_curtis(
    const Distance* distance, const Coordinates* query, const double* row, double* _spare
) noexcept nogil:
    cdef Fraction sums = add_terms(BRAY_CURTIS, distance, query.values, row, 1)
    if sums.bottom > DBL_MAX:
        sums = add_terms(BRAY_CURTIS, distance, query.values, row, 2.0**-100)
    return sums.top / sums.bottom if sums.bottom > 0 else 0


cdef void place_bray_curtis(const Distance* distance, const double* row, real* point) noexcept nogil:
    """A point ends with its size."""
    cdef double size = add_terms(VALUES, distance, row, row, 1).bottom
    place_columns(distance, row, point)
    point[distance.n_features] = 0.5 * (size * distance.calibration[distance.n_features]) + FAINT


cdef void prepare_bray_curtis(const Distance* _distance, PanelQuery* _query, Gauge* gauge) noexcept nogil:
    gauge.slack = 2 * REAL_EPSILON


cdef bint bound_bray_curtis(
    const Distance* distance, const PanelQuery* query, const real* panel, real _limit, vec* bounds
) noexcept nogil:
    cdef vec sums[MOST_VECTORS]
    cdef Py_ssize_t column, vector, width = distance.n_features
    cdef vec gap
    clear(sums)
    for column in range(width):
        for vector in range(MOST_VECTORS):
            gap = v_sub(line(panel, column, vector), v_splat(query.point[column]))
            sums[vector] = v_add(sums[vector], v_abs(gap))
    for vector in range(MOST_VECTORS):
        bounds[vector] = v_div(sums[vector], v_add(line(panel, width, vector), v_splat(query.point[width])))
    return True


cdef PanelFormula nan_euclidean_panels = PanelFormula(
    place_nan_euclidean, prepare_nan_euclidean, bound_nan_euclidean
)
cdef PanelFormula gower_panels = PanelFormula(place_gower, prepare_gower, bound_gower)
cdef PanelFormula canberra_panels = PanelFormula(place_columns, prepare_canberra, bound_canberra)
cdef PanelFormula bray_curtis_panels = PanelFormula(place_bray_curtis, prepare_bray_curtis, bound_bray_curtis)


cdef Distance* with_panels(size_t address, const PanelFormula* formula) noexcept:
    cdef Distance* distance = <Distance*>address
    if distance.calibration != NULL:
        distance.panel_formula = formula
    return distance


def nan_euclidean(size_t address):
    with_panels(address, &nan_euclidean_panels).exact = exact_nan_euclidean


def gower(size_t address):
    with_panels(address, &gower_panels).exact = exact_gower


def canberra(size_t address):
    with_panels(address, &canberra_panels).exact = exact_canberra


def braycurtis(size_t address):
    with_panels(address, &bray_curtis_panels).exact = exact_bray_curtis
