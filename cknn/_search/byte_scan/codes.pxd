# The byte filter's view of a point. Rows and queries go through the same three steps.
#
# 1. Centre it and scale it in double, then round it to float and clamp it. Clamping moves no two points
#    apart, so a lower bound between the results is a lower bound between the points. For squares, narrow
#    rows may be centred in float: the centre is then exact, and there are three roundings instead of one.
# 2. Round each coordinate to a code times a step, and measure the error, in the distance's own norm.
#    For squares each point has its own step, so an outlier blurs only itself. Other norms share one,
#    clamp again to the codes' range, and record the excess that this cut off.
# 3. Optionally, project it on a few orthonormal axes: its sketch.
from libc.math cimport sqrtf
from libc.stdint cimport uint8_t

from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, Quantization
from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, SQUARES, Distance, Norm
from cknn._search.simd.simd cimport (
    LANES, REAL_EPSILON, SHORT_SUMS, SPAN_GROUPS, TILE_VECTORS, real, v_abs, v_add, v_fma, v_greatest, v_load,
    v_load_bytes, v_max, v_min, v_mul, v_pool, v_round, v_splat, v_sqrt, v_store, v_store_bytes, v_sub,
    v_total, vec, vectors_for,
)
from cknn._search.storage.rows cimport stored


cdef enum:
    PANEL_ROWS = TILE_VECTORS * LANES
    PANEL_HEADER_BYTES = 3 * 4 * PANEL_ROWS
    GROUP_BYTES = 4 * PANEL_ROWS
    LARGEST_CODE = 127
    # A row's error is recorded as at least its length over this, so it can stand in for the length.
    LENGTH_PER_ERROR = 256


cdef struct Coded:
    double error
    double excess
    double code_sum  # with the bias, over whole groups of four
    double squares  # of the point, and of what its codes stand for
    double coded_squares


cdef inline Py_ssize_t groups_of(const Distance* distance) noexcept nogil:
    return (distance.point_width + 3) >> 2


cdef inline Py_ssize_t spans_of(Py_ssize_t n_groups) noexcept nogil:
    return (n_groups + SPAN_GROUPS - 1) // SPAN_GROUPS


cdef inline Py_ssize_t panel_size(const Distance* distance) noexcept nogil:
    return PANEL_HEADER_BYTES + groups_of(distance) * GROUP_BYTES


cdef inline Py_ssize_t coordinate_bytes(const Distance* distance) noexcept nogil:
    return (distance.point_width + 2 * LANES) * sizeof(real)


cdef inline double float_rounding(const Distance* distance) noexcept nogil:
    """Twice the worst relative error of a sum over the columns, and of two dozen more operations."""
    return (vectors_for(distance.point_width) + 32) * REAL_EPSILON


cdef inline vec clamped(vec coordinates) noexcept nogil:
    return v_min(v_max(coordinates, v_splat(-1e15)), v_splat(1e15))


cdef inline void centre_in_floats(
    const Quantization* quantization, const stored* point, Py_ssize_t width, real* coordinates
) noexcept nogil:
    """For at least LANES columns. The last vector overlaps the one before it."""
    cdef const real* centre = <const real*>quantization.narrow_centre
    cdef const real* scales = <const real*>quantization.narrow_scales
    cdef Py_ssize_t vector, start
    cdef vec values
    for vector in range(vectors_for(width)):
        start = min(vector * LANES, width - LANES)
        if stored is uint8_t:
            values = v_load_bytes(point + start)
        else:
            values = v_load(<const real*>point + start)
        values = v_mul(v_sub(values, v_load(centre + start)), v_load(scales + start))
        v_store(coordinates + start, clamped(values))


cdef inline void centre_point(
    const Distance* distance, const Quantization* quantization, const stored* point, real* coordinates
) noexcept nogil:
    cdef const double* centre = quantization.centre
    cdef const double* scales = quantization.scales
    cdef Py_ssize_t column, vector, width = distance.point_width
    v_store(coordinates + (vectors_for(width) - 1) * LANES, v_splat(0))
    coordinates[vectors_for(width) * LANES] = 0  # the last column's neighbour, for `step_for`
    if stored is not double and quantization.narrow_centre != NULL and width >= LANES:
        centre_in_floats(quantization, point, width, coordinates)
        return
    for column in range(width):
        # The centre is stored halved and the scales doubled, so that the difference cannot overflow.
        coordinates[column] = (0.5 * <double>point[column] - centre[column]) * scales[column]
    for vector in range(vectors_for(width)):
        v_store(coordinates + vector * LANES, clamped(v_load(coordinates + vector * LANES)))


cdef inline real step_for(const real* coordinates, Py_ssize_t width, int largest_code) noexcept nogil:
    """For squares: the finest step whose codes fit. Below LARGEST_CODE, the limit is on the mean of a pair.

    With SHORT_SUMS, 16 columns share a 16-bit sum. Their codes are kept to a length of 1.99 largest codes,
    plus 2 from rounding, so by the Cauchy-Schwarz inequality their products sum to under 255 * 128.
    """
    cdef vec largest = v_splat(1e-12), longest = v_splat(0), squares = longest, value, size
    cdef Py_ssize_t vector
    for vector in range(vectors_for(width)):
        value = v_load(coordinates + vector * LANES)
        size = v_abs(value)
        if largest_code < LARGEST_CODE:
            size = v_mul(v_add(size, v_abs(v_load(coordinates + vector * LANES + 1))), v_splat(0.5))
        largest = v_max(largest, size)
        if SHORT_SUMS:
            squares = v_fma(value, value, squares)
            if <size_t>(vector + 1) * LANES % (4 * SPAN_GROUPS) == 0:
                longest = v_max(longest, v_pool(squares))
                squares = v_splat(0)
    if SHORT_SUMS:
        largest = v_max(largest, v_mul(v_sqrt(v_max(longest, v_pool(squares))), v_splat(1 / 1.99)))
    return v_greatest(largest) / largest_code


cdef inline void encode(
    Norm norm, Py_ssize_t width, const real* coordinates, real step, int bias, uint8_t* codes, Coded* coded
) noexcept nogil:
    """Write code + bias for each coordinate, in whole vectors. For other norms than squares, step is 1."""
    cdef Py_ssize_t vector, n_vectors = vectors_for(width)
    cdef vec per_step = v_splat(1 / step)
    cdef vec errors = v_splat(0), code_sums = errors, squares = errors, code_squares = errors, excess = errors
    cdef vec value, code, error
    for vector in range(n_vectors):
        value = v_load(coordinates + vector * LANES)
        if norm != SQUARES:
            code = v_min(v_max(value, v_splat(-LARGEST_CODE)), v_splat(LARGEST_CODE))
            error = v_abs(v_sub(value, code))
            excess = v_add(excess, error) if norm == ABSOLUTES else v_max(excess, error)
            value = code
        code = v_round(v_mul(value, per_step))
        v_store_bytes(codes + vector * LANES, v_add(code, v_splat(bias)))
        error = v_fma(code, v_splat(-step), value)
        code_sums = v_add(code_sums, code)
        if norm == SQUARES:
            errors = v_fma(error, error, errors)
            squares = v_fma(value, value, squares)
            code_squares = v_fma(code, code, code_squares)
        else:
            errors = v_add(errors, v_abs(error)) if norm == ABSOLUTES else v_max(errors, v_abs(error))

    coded.code_sum = v_total(code_sums) + bias * ((width + 3) & ~3)
    coded.error = v_greatest(errors) if norm == LARGEST else v_total(errors)
    if norm == SQUARES:
        coded.squares = v_total(squares)
        coded.coded_squares = <double>v_total(code_squares) * step * step
        coded.error = sqrtf(max(coded.error, coded.coded_squares / (LENGTH_PER_ERROR * LENGTH_PER_ERROR)))
        # Rounding to float moved the point by under 2^-22 of its length, or 2^-14 of this error.
        coded.error *= 1.001
    else:
        # The second term covers rounding to float, here and in the scan's sums.
        coded.error *= 1.001
        coded.error += 4 * LARGEST_CODE * REAL_EPSILON * (width if norm == ABSOLUTES else 1)
        coded.excess = v_total(excess) if norm == ABSOLUTES else v_greatest(excess)
        if norm == ABSOLUTES:
            coded.error += coded.excess * (n_vectors + 32) * REAL_EPSILON


cdef inline void project(
    const float* first_axis, Py_ssize_t width, const real* coordinates, real* sketch
) noexcept nogil:
    """The axes are rows of zero-padded floats, a multiple of 16 long."""
    cdef vec sums[SKETCH_WIDTH]
    cdef vec values
    cdef Py_ssize_t axis, vector, stride = (width + 15) & ~15
    cdef const real* axes = <const real*>first_axis
    for axis in range(SKETCH_WIDTH):
        sums[axis] = v_splat(0)
    for vector in range(vectors_for(width)):
        values = v_load(coordinates + vector * LANES)
        for axis in range(SKETCH_WIDTH):
            sums[axis] = v_fma(values, v_load(axes + axis * stride + vector * LANES), sums[axis])
    for axis in range(SKETCH_WIDTH):
        sketch[axis] = v_total(sums[axis])
