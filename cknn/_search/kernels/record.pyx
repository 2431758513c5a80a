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
from cknn._search.matrix cimport read_row, stored, stored_at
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
    Matrix,
    Norm,
    Part,
    Query,
    Workspace,
)
from cknn._search.workspace cimport WORK_OF_UNKNOWN_FUNCTION, spend

cdef enum:
    STRANDS = 8
    STRAND_VECTORS = STRANDS >> LANES_LOG2
    NARROW = 4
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
                if norm == LARGEST:
                    strands[vector] = v_max(strands[vector], terms)
                else:
                    strands[vector] = v_add(strands[vector], terms)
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


cdef double out_of_range(const Distance* distance, const double* a, const double* b) noexcept nogil:
    cdef double length = rescaled_minkowski(distance, a, b)
    return length * length if distance.kind == SQEUCLIDEAN else length


cdef inline double summed(
    Norm norm,
    const Distance* distance,
    const double* weights,
    const double* a,
    const double* b,
    Py_ssize_t width,
) noexcept nogil:
    """The Minkowski distance for p of 1, 2 or infinity, or -1 where the plain sum cannot be trusted."""
    cdef double total = fold(norm, a, b, weights, width)
    if norm != SQUARES and weights == NULL:
        return total
    if not distance.least_safe_sum <= total <= DBL_MAX:
        return 0 if total == 0 and fold(LARGEST, a, b, NULL, width) == 0 else -1
    return sqrt(total) if norm == SQUARES and distance.kind == MINKOWSKI else total


cdef inline double any_distance(Workspace* workspace, const Query* query, const double* row) noexcept nogil:
    cdef const Distance* distance = workspace.distance
    cdef Py_ssize_t width = distance.n_features
    cdef double length
    if distance.kind == COMPILED:
        return distance.function(query.values, row, width, distance.data)
    if distance.kind == COSINE:
        return cosine(workspace, query.point, row)
    if distance.kind == HAVERSINE:
        return haversine(query.values, row)
    if distance.kind == HAMMING:
        return hamming(distance, query.values, row)
    if distance.norm == SQUARES:
        length = summed(SQUARES, distance, distance.weights, query.values, row, width)
    elif distance.norm == ABSOLUTES:
        length = summed(ABSOLUTES, distance, distance.weights, query.values, row, width)
    elif distance.norm == LARGEST and distance.weights == NULL:
        length = summed(LARGEST, distance, NULL, query.values, row, width)
    else:
        length = plain_minkowski(distance, query.values, row)
    return length if length >= 0 else out_of_range(distance, query.values, row)


cdef inline void measure_leaves(
    Py_ssize_t width, Workspace* workspace, const Part* part, const stored* columns, const Query* query,
    const Py_ssize_t* positions, Py_ssize_t count, double* distances,
) noexcept nogil:
    """Euclidean distances in a tree of a few columns. With `width` constant, all stays in registers."""
    cdef Distance distance = workspace.distance[0]
    cdef double point[NARROW]
    cdef double row[NARROW]
    cdef Py_ssize_t item, column, stride = part.tree.stride
    cdef double length
    for column in range(width):
        point[column] = query.values[column]
    for item in range(count):
        for column in range(width):
            row[column] = columns[column * stride + positions[item]]
        length = summed(SQUARES, &distance, NULL, point, row, width)
        if length < 0:
            length = out_of_range(
                workspace.distance, query.values, read_row(&part.rows, positions[item], workspace.row)
            )
        distances[item] = length


cdef inline void measure_narrow(
    Workspace* workspace, const Part* part, const stored* columns, const Query* query,
    const Py_ssize_t* positions, Py_ssize_t count, double* distances,
) noexcept nogil:
    cdef Py_ssize_t width = part.rows.n_columns
    if width == 1:
        measure_leaves(1, workspace, part, columns, query, positions, count, distances)
    elif width == 2:
        measure_leaves(2, workspace, part, columns, query, positions, count, distances)
    elif width == 3:
        measure_leaves(3, workspace, part, columns, query, positions, count, distances)
    else:
        measure_leaves(4, workspace, part, columns, query, positions, count, distances)


cdef inline void prefetch_row(const Matrix* rows, Py_ssize_t number) noexcept nogil:
    cdef const char* row = rows.data + number * rows.row_stride
    cdef Py_ssize_t line, size = min(rows.row_stride, <Py_ssize_t>PREFETCHED_BYTES)
    for line in range((size + 63) >> 6):
        prefetch(row + 64 * line)
    prefetch(row + size - 1)


cdef int measure(
    Workspace* workspace, const Part* part, const Query* query, const Py_ssize_t* positions, Py_ssize_t count,
    double* distances, Py_ssize_t* rows,
) except -1 nogil:
    """Write the distance to the row at each position, and its number."""
    cdef const Distance* distance = workspace.distance
    cdef Py_ssize_t item, ahead = count, width = part.rows.n_columns
    for item in range(count):
        rows[item] = row_at(part, positions[item])
    if distance.kind == PRECOMPUTED:
        for item in range(count):
            distances[item] = query.values[rows[item]]
        return spend(workspace, count)

    spend(workspace, count * (width + 16))
    if part.rows_in_leaf_order and width <= NARROW and distance.norm == SQUARES and distance.weights == NULL:
        if part.float32_lanes:
            measure_narrow(
                workspace, part, <const float*>part.tree.columns, query, positions, count, distances
            )
        else:
            measure_narrow(
                workspace, part, <const double*>part.tree.columns, query, positions, count, distances
            )
        return 0

    cdef Py_ssize_t lead = max(4 * PREFETCHED_BYTES // width // 8, 4)
    if not part.rows_in_leaf_order and distance.norm != NO_NORM:
        ahead = 0
    for item in range(count):
        while ahead < min(item + lead, count):
            prefetch_row(&part.rows, rows[ahead] - part.first_row)
            ahead += 1
        distances[item] = any_distance(
            workspace, query, read_row(&part.rows, stored_at(part, positions[item]), workspace.row)
        )
        if distance.kind == COMPILED:
            if not distances[item] >= 0:
                refuse_distance(distances[item], query.number, rows[item])
            spend(workspace, WORK_OF_UNKNOWN_FUNCTION)
    return 0


def install(size_t kernels):
    (<Kernels*>kernels).measure = measure
    (<Kernels*>kernels).to_sphere = to_sphere
