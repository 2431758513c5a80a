"""The distance of record: the only numbers that decide who is a neighbour, or reach the user."""

from libc.float cimport DBL_MAX
from libc.math cimport cos, fabs, sin, sqrt

from cknn._search.formulas cimport haversine, hamming, plain_minkowski, refuse_distance, rescaled_minkowski
from cknn._search.kernels.simd cimport (
    LANES,
    LANES_LOG2,
    prefetch,
    real,
    v_abs,
    v_add,
    v_load,
    v_max,
    v_mul,
    v_splat,
    v_store,
    v_sub,
    vec,
)
from cknn._search.matrix cimport read_row, stored_at
from cknn._search.nearest cimport row_at
from cknn._search.structs cimport (
    ABSOLUTES,
    COMPILED,
    COSINE,
    HAMMING,
    HAVERSINE,
    LARGEST,
    MINKOWSKI,
    NO_NORM,
    PRECOMPUTED,
    SQEUCLIDEAN,
    SQUARES,
    Distance,
    Kernels,
    Kind,
    Matrix,
    Norm,
    Part,
    Query,
    Workspace,
)
from cknn._search.workspace cimport spend

cdef enum:
    STRANDS = 8
    STRAND_VECTORS = STRANDS >> LANES_LOG2
    # A user's function may take any time, so it is charged enough to look at the clock every 16 calls.
    WORK_OF_UNKNOWN_FUNCTION = 1 << 14
    PREFETCHED_ROWS = 4
    PREFETCHED_BYTES = 1024


cdef inline double combine(Norm norm, double a, double b) noexcept nogil:
    return max(a, b) if norm == LARGEST else a + b


cdef inline double fold(
    Norm norm, const double* a, const double* b, const double* weights, Py_ssize_t width
) noexcept nogil:
    """The terms of a - b (or of a, if b is NULL), combined in the one order that every level uses.

    Column j of each whole block of eight goes to strand j. The strands are combined pairwise, and the
    remaining columns then follow one by one.
    """
    cdef vec strands[STRAND_VECTORS]
    cdef double ends[STRANDS]
    cdef Py_ssize_t n_blocks = <size_t>width // STRANDS
    cdef Py_ssize_t block, vector, column
    cdef double total = 0, term
    cdef vec terms
    if n_blocks:
        for vector in range(STRAND_VECTORS):
            strands[vector] = v_splat(0)
        for block in range(n_blocks):
            for vector in range(STRAND_VECTORS):
                column = block * STRANDS + vector * LANES
                terms = v_load(<const real*>a + column)
                if b != NULL:
                    terms = v_sub(terms, v_load(<const real*>b + column))
                terms = v_mul(terms, terms) if norm == SQUARES else v_abs(terms)
                if weights != NULL:
                    terms = v_mul(terms, v_load(<const real*>weights + column))
                strands[vector] = v_max(strands[vector], terms) if norm == LARGEST else v_add(strands[vector], terms)
        for vector in range(STRAND_VECTORS):
            v_store(<real*>ends + vector * LANES, strands[vector])
        total = combine(
            norm,
            combine(norm, combine(norm, ends[0], ends[1]), combine(norm, ends[2], ends[3])),
            combine(norm, combine(norm, ends[4], ends[5]), combine(norm, ends[6], ends[7])),
        )
    for column in range(n_blocks * STRANDS, n_blocks * STRANDS + (width & (STRANDS - 1))):
        term = a[column] if b == NULL else a[column] - b[column]
        term = term * term if norm == SQUARES else fabs(term)
        total = combine(norm, total, term if weights == NULL else term * weights[column])
    return total


cdef void to_sphere(const Distance* distance, const double* row, double* point) noexcept nogil:
    """A place's unit vector, or a row divided by its length. A zero row stays zero."""
    cdef Py_ssize_t column, width = distance.n_features
    cdef double squares, divisor
    if distance.kind == HAVERSINE:
        point[0] = cos(row[0]) * cos(row[1])
        point[1] = cos(row[0]) * sin(row[1])
        point[2] = sin(row[0])
        return
    squares = fold(SQUARES, row, NULL, NULL, width)
    if not distance.least_safe_sum <= squares <= DBL_MAX:
        divisor = 2.0**600 if squares > 1 else 2.0**-600
        for column in range(width):
            point[column] = row[column] / divisor
        row = point
        squares = fold(SQUARES, row, NULL, NULL, width)
    divisor = sqrt(squares) if squares else 1
    for column in range(width):
        point[column] = row[column] / divisor


cdef inline bint is_zero(const double* point, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        if point[column] != 0:
            return False
    return True


cdef double cosine(Workspace* workspace, const double* query_point, const double* row) noexcept nogil:
    """1 - cos is half the squared chord, which is accurate near 0 where the dot product cancels."""
    cdef Py_ssize_t width = workspace.distance.n_features
    if is_zero(query_point, width) or is_zero(row, width):
        return 1
    to_sphere(workspace.distance, row, workspace.point)
    return min(0.5 * fold(SQUARES, query_point, workspace.point, NULL, width), 2.0)


cdef inline double summed(
    Kind kind, Norm norm, const Distance* distance, const double* weights, const double* a, const double* b
) noexcept nogil:
    cdef double total = fold(norm, a, b, weights, distance.n_features)
    if norm != SQUARES and weights == NULL:
        return total
    if distance.least_safe_sum <= total <= DBL_MAX:
        return sqrt(total) if norm == SQUARES and kind == MINKOWSKI else total
    if weights == NULL and fold(LARGEST, a, b, NULL, distance.n_features) == 0:
        return 0
    total = rescaled_minkowski(distance, a, b)
    return total * total if kind == SQEUCLIDEAN else total


cdef double any_distance(Workspace* workspace, const Query* query, const double* row) noexcept nogil:
    cdef const Distance* distance = workspace.distance
    if distance.kind == COMPILED:
        return distance.function(query.values, row, distance.n_features, distance.data)
    if distance.kind == COSINE:
        return cosine(workspace, query.point, row)
    if distance.kind == HAVERSINE:
        return haversine(query.values, row)
    if distance.kind == HAMMING:
        return hamming(distance, query.values, row)
    if distance.norm == SQUARES:
        return summed(distance.kind, SQUARES, distance, distance.weights, query.values, row)
    if distance.norm == ABSOLUTES:
        return summed(MINKOWSKI, ABSOLUTES, distance, distance.weights, query.values, row)
    if distance.norm == LARGEST and distance.weights == NULL:
        return summed(MINKOWSKI, LARGEST, distance, NULL, query.values, row)
    return plain_minkowski(distance, query.values, row)


cdef inline void prefetch_row(const Matrix* rows, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((min(rows.row_stride, <Py_ssize_t>PREFETCHED_BYTES) + 127) >> 6):
        prefetch(rows.data + position * rows.row_stride + 64 * line)


cdef int measure(
    Workspace* workspace,
    const Part* part,
    const Query* query,
    const Py_ssize_t* positions,
    Py_ssize_t count,
    double* out,
) except -1 nogil:
    cdef const Distance* distance = workspace.distance
    cdef Matrix rows = part.rows
    cdef bint is_euclidean = distance.kind == MINKOWSKI and distance.p == 2 and distance.weights == NULL
    cdef bint is_scattered = not part.rows_in_leaf_order and distance.norm != NO_NORM
    cdef Py_ssize_t item, ahead = 0
    cdef const double* row
    if distance.kind == PRECOMPUTED:
        for item in range(count):
            out[item] = query.values[row_at(part, positions[item])]
        return spend(workspace, count)

    for item in range(count):
        while is_scattered and ahead < min(item + PREFETCHED_ROWS, count):
            prefetch_row(&rows, stored_at(part, positions[ahead]))
            ahead += 1
        row = read_row(&rows, stored_at(part, positions[item]), workspace.row)
        if is_euclidean:
            out[item] = summed(MINKOWSKI, SQUARES, distance, NULL, query.values, row)
            continue
        out[item] = any_distance(workspace, query, row)
        if distance.kind == COMPILED:
            if not out[item] >= 0:
                refuse_distance(out[item], query.number, row_at(part, positions[item]))
            spend(workspace, WORK_OF_UNKNOWN_FUNCTION)
    return spend(workspace, count * (rows.n_columns + 16))


def install(size_t kernels):
    (<Kernels*>kernels).measure = measure
    (<Kernels*>kernels).to_sphere = to_sphere
