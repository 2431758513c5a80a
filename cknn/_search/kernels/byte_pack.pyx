"""Write the byte filter's panels, and the sketches that order them."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from cknn._search.kernels.codes cimport (
    LARGEST_CODE,
    PANEL_HEADER_BYTES,
    PANEL_ROWS,
    Coded,
    centre_point,
    coordinate_bytes,
    encode,
    float_rounding,
    groups_of,
    panel_size,
    project,
)
from cknn._search.kernels.simd cimport ROW_BIAS, prefetch, real
from cknn._search.matrix cimport read_point, stored_at
from cknn._search.structs cimport (
    ABSOLUTES,
    FLOAT32,
    SKETCH_WIDTH,
    SQUARES,
    UINT8,
    Distance,
    Kernels,
    Matrix,
    Panels,
    Part,
    Workspace,
)
from cknn._search.workspace cimport reserve, spend, whole_lines


cdef Py_ssize_t panel_bytes(const Distance* distance) noexcept nogil:
    return panel_size(distance)


cdef struct Bench:
    # A few rows at a time take each step together, so that one row's slow reductions overlap the next's.
    Py_ssize_t capacity
    Py_ssize_t stride
    real* coordinates
    uint8_t* codes


cdef int set_up(Workspace* workspace, Bench* bench) except -1 nogil:
    bench.stride = whole_lines(coordinate_bytes(workspace.distance)) // sizeof(real)
    bench.capacity = PANEL_ROWS if bench.stride <= 96 else 4
    bench.coordinates = <real*>reserve(&workspace.search, bench.capacity * bench.stride * (sizeof(real) + 1))
    bench.codes = <uint8_t*>(bench.coordinates + bench.capacity * bench.stride)
    return 0


cdef void centre_row(
    Workspace* workspace, const Panels* panels, const Matrix* rows, Py_ssize_t row, real* coordinates
) noexcept nogil:
    cdef const Distance* distance = workspace.distance
    cdef const char* values = rows.data + row * rows.row_stride
    if rows.element == FLOAT32 and rows.column_stride == sizeof(float) and not distance.on_sphere:
        centre_point(distance, panels, <const float*>values, coordinates)
    elif rows.element == UINT8 and rows.column_stride == 1 and not distance.on_sphere:
        centre_point(distance, panels, <const uint8_t*>values, coordinates)
    else:
        centre_point(distance, panels, read_point(workspace, rows, row), coordinates)


cdef inline void encode_row(
    const Distance* distance, real* coordinates, uint8_t* codes, real* step
) noexcept nogil:
    """Write a row's three numbers, for `scaled_sums`. With a shared step, the first is the excess."""
    cdef real* offset = step + PANEL_ROWS
    cdef real* error = offset + PANEL_ROWS
    cdef Coded coded
    if distance.norm == SQUARES:
        encode(SQUARES, distance.point_width, coordinates, LARGEST_CODE, ROW_BIAS, codes, &coded)
        step[0] = coded.step
        offset[0] = coded.coded_squares * (1 - float_rounding(distance)) - coded.error * coded.error
    else:
        encode(distance.norm, distance.point_width, coordinates, LARGEST_CODE, LARGEST_CODE, codes, &coded)
        step[0] = coded.excess
        offset[0] = coded.code_sum if distance.norm == ABSOLUTES else 0
    error[0] = coded.error


cdef void pack_rows(
    Workspace* workspace,
    const Part* part,
    const Bench* bench,
    char* panel,
    Py_ssize_t start,
    Py_ssize_t count,
) noexcept nogil:
    cdef const Distance* distance = workspace.distance
    cdef Py_ssize_t item, group, line, lane = start % PANEL_ROWS, n_groups = groups_of(distance)
    cdef const char* upcoming
    for item in range(count):
        if part.row_numbers != NULL:
            upcoming = part.rows.data + part.rows.row_stride * stored_at(
                part, min(start + item + max(bench.capacity, 2), part.rows.n_rows - 1)
            )
            for line in range((part.rows.row_stride + 127) >> 6):
                prefetch(upcoming + 64 * line)
        centre_row(
            workspace,
            &part.panels,
            &part.rows,
            stored_at(part, start + item),
            bench.coordinates + item * bench.stride,
        )
    for item in range(count):
        encode_row(
            distance,
            bench.coordinates + item * bench.stride,
            bench.codes + item * bench.stride,
            <real*>panel + lane + item,
        )
    cdef uint32_t* groups = <uint32_t*>(panel + PANEL_HEADER_BYTES) + lane
    cdef const uint32_t* codes = <const uint32_t*>bench.codes
    cdef Py_ssize_t stride = bench.stride // 4
    for group in range(n_groups):
        for item in range(count):
            groups[group * PANEL_ROWS + item] = codes[item * stride + group]


cdef int pack(Workspace* workspace, const Part* part, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    """Write panels `start` to `stop`."""
    cdef Py_ssize_t number, lane, n_rows, size = panel_size(workspace.distance)
    cdef char* panel
    cdef Bench bench
    set_up(workspace, &bench)
    for number in range(start, stop):
        panel = part.panels.data + number * size
        n_rows = min(part.panels.boundaries[0] - number * PANEL_ROWS, <Py_ssize_t>PANEL_ROWS)
        if n_rows < PANEL_ROWS:
            memset(panel, 0, size)
            for lane in range(n_rows, PANEL_ROWS):
                (<real*>panel)[PANEL_ROWS + lane] = INFINITY
        lane = 0
        while lane < n_rows:
            pack_rows(
                workspace, part, &bench, panel, number * PANEL_ROWS + lane, min(bench.capacity, n_rows - lane)
            )
            lane += bench.capacity
        spend(workspace, size)
    return 0


cdef int sketch(
    Workspace* workspace, const Panels* panels, const Matrix* rows, const Matrix* out
) except -1 nogil:
    cdef real projected[SKETCH_WIDTH]
    cdef char* place
    cdef Py_ssize_t item, count, axis, start = 0, width = workspace.distance.point_width
    cdef Bench bench
    set_up(workspace, &bench)
    while start < rows.n_rows:
        count = min(bench.capacity, rows.n_rows - start)
        for item in range(count):
            centre_row(workspace, panels, rows, start + item, bench.coordinates + item * bench.stride)
        for item in range(count):
            project(panels, width, bench.coordinates + item * bench.stride, projected)
            for axis in range(SKETCH_WIDTH):
                place = out.data + (start + item) * out.row_stride + axis * out.column_stride
                (<real*>place)[0] = projected[axis]
        spend(workspace, count * width)
        start += count
    return 0


def install(size_t kernels):
    (<Kernels*>kernels).panel_rows = PANEL_ROWS
    (<Kernels*>kernels).panel_bytes = panel_bytes
    (<Kernels*>kernels).pack = pack
    (<Kernels*>kernels).sketch = sketch
