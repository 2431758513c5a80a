"""The distance of record: the only numbers that decide who is a neighbour, or reach the user."""

from libc.float cimport DBL_MAX
from libc.math cimport cos, fabs, sin, sqrt
from libc.stdint cimport uint8_t

from cknn._search.formulas cimport haversine, hamming, plain_minkowski, refuse_distance, rescaled_minkowski
from cknn._search.kernels.simd cimport (
    LANES,
    LANES_LOG2,
    prefetch,
    real,
    v_abs,
    v_add,
    v_load,
    v_load_bytes,
    v_load_floats,
    v_max,
    v_mul,
    v_splat,
    v_store,
    v_sub,
    vec,
)
from cknn._search.matrix cimport read_row, stored
from cknn._search.nearest cimport VERIFY_BATCH, row_at
from cknn._search.structs cimport (
    ABSOLUTES,
    COMPILED,
    COSINE,
    FLOAT32,
    FLOAT64,
    HAMMING,
    HAVERSINE,
    LARGEST,
    MINKOWSKI,
    NO_NORM,
    POWERS,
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
    PREFETCHED_BYTES = 1024


cdef inline double combine(Norm norm, double a, double b) noexcept nogil:
    return max(a, b) if norm == LARGEST else a + b


cdef inline vec load_columns(const stored* values, Py_ssize_t step) noexcept nogil:
    cdef real lanes[LANES]
    cdef Py_ssize_t lane
    if step != 1:
        for lane in range(LANES):
            lanes[lane] = values[lane * step]
        return v_load(lanes)
    if stored is double:
        return v_load(<const real*>values)
    elif stored is float:
        return v_load_floats(values)
    else:
        return v_load_bytes(values)


cdef inline double fold(
    Norm norm, const double* a, const stored* b, Py_ssize_t step, const double* weights, Py_ssize_t width
) noexcept nogil:
    """The terms of a - b (or of b, if a is NULL), combined in the one order that every level uses.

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
                terms = load_columns(b + column * step, step)
                if a != NULL:
                    terms = v_sub(terms, v_load(<const real*>a + column))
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
        term = <double>b[column * step] - (0 if a == NULL else a[column])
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
    squares = fold(SQUARES, NULL, row, 1, NULL, width)
    if not distance.least_safe_sum <= squares <= DBL_MAX:
        divisor = 2.0**600 if squares > 1 else 2.0**-600
        for column in range(width):
            point[column] = row[column] / divisor
        row = point
        squares = fold(SQUARES, NULL, row, 1, NULL, width)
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
    return min(0.5 * fold(SQUARES, query_point, workspace.point, 1, NULL, width), 2.0)


cdef double out_of_range(const Distance* distance, const double* a, const double* b) noexcept nogil:
    cdef double length = rescaled_minkowski(distance, a, b)
    return length * length if distance.kind == SQEUCLIDEAN else length


cdef inline bint is_safe_sum(const Distance* distance, double total) noexcept nogil:
    return (distance.least_safe_sum <= total) & (total <= DBL_MAX)


cdef inline double summed(
    Norm norm, const Distance* distance, const double* a, const double* b
) noexcept nogil:
    """The Minkowski distance for p of 1 or 2, or -1 where the plain sum cannot be trusted."""
    cdef double total = fold(norm, a, b, 1, distance.weights, distance.n_features)
    if norm != SQUARES and distance.weights == NULL:
        return total
    if not is_safe_sum(distance, total):
        return 0 if total == 0 and fold(LARGEST, a, b, 1, NULL, distance.n_features) == 0 else -1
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
        length = summed(SQUARES, distance, query.values, row)
    elif distance.norm == ABSOLUTES:
        length = summed(ABSOLUTES, distance, query.values, row)
    else:
        length = plain_minkowski(distance, query.values, row)
    return length if length >= 0 else out_of_range(distance, query.values, row)


cdef inline void prefetch_row(const Matrix* rows, Py_ssize_t number) noexcept nogil:
    cdef const char* row = rows.data + number * rows.row_stride
    cdef Py_ssize_t line, size = min(rows.row_stride, <Py_ssize_t>PREFETCHED_BYTES)
    for line in range((size + 63) >> 6):
        prefetch(row + 64 * line)
    prefetch(row + size - 1)


cdef struct Batch:
    const Matrix* rows
    const Py_ssize_t* numbers  # which of them to measure
    Py_ssize_t count
    Py_ssize_t lead  # how many rows ahead to fetch, if any
    double* distances


cdef inline void fetch_ahead(const Batch* batch, Py_ssize_t item) noexcept nogil:
    if batch.lead and item + batch.lead < batch.count:
        prefetch_row(batch.rows, batch.numbers[item + batch.lead])


cdef inline void take_roots(double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t item
    for item in range(count):
        values[item] = sqrt(values[item])


cdef inline bint sum_rows(
    Norm norm, const Distance* distance, const double* point, Batch batch, const stored* first,
    Py_ssize_t step, Py_ssize_t width,
) noexcept nogil:
    """Whether every plain sum can be trusted."""
    cdef Py_ssize_t item, row_stride = batch.rows.row_stride
    cdef const stored* row
    cdef double total
    cdef bint trusted = True
    for item in range(batch.count):
        if step == 1:
            fetch_ahead(&batch, item)
        row = <const stored*>(<const char*>first + batch.numbers[item] * row_stride)
        total = batch.distances[item] = fold(norm, point, row, step, NULL, width)
        if norm == SQUARES and not is_safe_sum(distance, total):
            trusted &= fold(LARGEST, point, row, step, NULL, width) == 0
    if norm == SQUARES and distance.kind == MINKOWSKI:
        take_roots(batch.distances, batch.count)
    return trusted


cdef inline bint sum_by_norm(
    const Distance* distance, const double* point, const Batch* batch, const stored* first, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t width = distance.n_features
    if distance.norm == SQUARES:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, width)
    if distance.norm == ABSOLUTES:
        return sum_rows(ABSOLUTES, distance, point, batch[0], first, step, width)
    return sum_rows(LARGEST, distance, point, batch[0], first, step, width)


cdef inline bint sum_in_place(
    const Distance* distance, const double* point, const Batch* batch, const stored* first
) noexcept nogil:
    """Unweighted distances for p of 1, 2 or infinity, with constants for the compiler to unroll by."""
    cdef Py_ssize_t step = batch.rows.column_stride // <Py_ssize_t>sizeof(stored)
    if step == 1:
        return sum_by_norm(distance, point, batch, first, 1)
    if distance.norm == SQUARES and distance.n_features == 2:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, 2)
    if distance.norm == SQUARES and distance.n_features == 3:
        return sum_rows(SQUARES, distance, point, batch[0], first, step, 3)
    return sum_by_norm(distance, point, batch, first, step)


cdef inline bint measure_plain(
    const Distance* distance, const double* point, const Batch* batch
) noexcept nogil:
    """The commonest distances, straight from the stored rows. False if the batch needs `any_distance`."""
    if distance.kind not in (MINKOWSKI, SQEUCLIDEAN) or distance.norm == POWERS or distance.weights != NULL:
        return False
    if batch.rows.element == FLOAT64:
        return sum_in_place(distance, point, batch, <const double*>batch.rows.data)
    if batch.rows.element == FLOAT32:
        return sum_in_place(distance, point, batch, <const float*>batch.rows.data)
    return sum_in_place(distance, point, batch, <const uint8_t*>batch.rows.data)


cdef int measure(
    Workspace* workspace, const Part* part, const Query* query, const Py_ssize_t* positions, Py_ssize_t count,
    double* distances, Py_ssize_t* rows,
) except -1 nogil:
    """Write the distance to the row at each of up to VERIFY_BATCH positions, and its number."""
    cdef const Distance* distance = workspace.distance
    cdef Py_ssize_t numbers[VERIFY_BATCH]
    cdef Py_ssize_t item, width = part.rows.n_columns
    cdef Batch batch = Batch(&part.rows, positions, count, 0, distances)
    for item in range(count):
        rows[item] = row_at(part, positions[item])
    if distance.kind == PRECOMPUTED:
        for item in range(count):
            distances[item] = query.values[rows[item]]
        return spend(workspace, count)

    spend(workspace, count * (width + 16))
    if not part.rows_in_leaf_order:
        for item in range(count):
            numbers[item] = rows[item] - part.first_row
        batch.numbers = numbers
        if distance.norm != NO_NORM:
            batch.lead = max(4 * PREFETCHED_BYTES // width // 8, 4)
        for item in range(min(batch.lead, count)):
            prefetch_row(batch.rows, numbers[item])
    if measure_plain(distance, query.values, &batch):
        return 0

    for item in range(count):
        fetch_ahead(&batch, item)
        distances[item] = any_distance(
            workspace, query, read_row(batch.rows, batch.numbers[item], workspace.row)
        )
        if distance.kind == COMPILED:
            if not distances[item] >= 0:
                refuse_distance(distances[item], query.number, rows[item])
            spend(workspace, WORK_OF_UNKNOWN_FUNCTION)
    return 0


def install(size_t kernels):
    (<Kernels*>kernels).measure = measure
    (<Kernels*>kernels).to_sphere = to_sphere
