# lanes: float32
"""Write the byte filter's panels, and the sketches that order them."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memset

from cknn._search.byte_scan.codes cimport (
    LARGEST_CODE, PANEL_HEADER_BYTES, PANEL_ROWS, Coded, centre_point, coordinate_bytes, encode,
    float_rounding, groups_of, panel_size, project, step_for,
)
from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, PackKernels, Quantization
from cknn._search.distance.distance cimport ABSOLUTES, SQUARES, Distance, is_mapped, prefetch
from cknn._search.simd.simd cimport ROW_BIAS, real
from cknn._search.storage.rows cimport FLOAT32, UINT8, Matrix
from cknn._search.workspace cimport Workspace, read_point, reserve, spend, whole_lines


cdef Py_ssize_t panel_bytes(const Distance* distance) noexcept nogil:
    return panel_size(distance)


cdef struct Staging:
    # A few rows at a time take each step together, so that one row's slow reductions overlap the next's.
    Py_ssize_t capacity  # divides PANEL_ROWS
    Py_ssize_t stride
    real* coordinates
    uint8_t* codes


cdef int allocate_staging(Workspace* workspace, Staging* staging) except -1 nogil:
    staging.stride = whole_lines(coordinate_bytes(workspace.distance)) // sizeof(real)
    staging.capacity = PANEL_ROWS if staging.stride <= 96 else 4
    staging.coordinates = <real*>reserve(
        &workspace.search, staging.capacity * staging.stride * (sizeof(real) + 1)
    )
    staging.codes = <uint8_t*>(staging.coordinates + staging.capacity * staging.stride)
    return 0


cdef void centre_row(
    Workspace* workspace, const Quantization* quantization, const Matrix* rows, Py_ssize_t row,
    real* coordinates,
) noexcept nogil:
    cdef const Distance* distance = workspace.distance
    cdef const char* values = rows.data + row * rows.row_stride
    if rows.type.code == FLOAT32 and rows.column_stride == sizeof(float) and not is_mapped(distance):
        centre_point(distance, quantization, <const float*>values, coordinates)
    elif rows.type.code == UINT8 and rows.column_stride == 1 and not is_mapped(distance):
        centre_point(distance, quantization, <const uint8_t*>values, coordinates)
    else:
        centre_point(distance, quantization, read_point(workspace, rows, row), coordinates)


cdef inline void encode_row(
    const Distance* distance, real* coordinates, uint8_t* codes, real* step
) noexcept nogil:
    """Write a row's numbers for `scaled_sums`. For squares the step is given; otherwise it is the excess."""
    cdef real* offset = step + PANEL_ROWS
    cdef real* error = offset + PANEL_ROWS
    cdef Coded coded
    if distance.norm == SQUARES:
        encode(SQUARES, distance.point_width, coordinates, step[0], ROW_BIAS, codes, &coded)
        offset[0] = coded.coded_squares * (1 - float_rounding(distance)) - coded.error * coded.error
    else:
        encode(distance.norm, distance.point_width, coordinates, 1, LARGEST_CODE, codes, &coded)
        step[0] = coded.excess
        offset[0] = coded.code_sum if distance.norm == ABSOLUTES else 0
    error[0] = coded.error


cdef inline void fetch_row(const Matrix* rows, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((rows.row_stride + 127) >> 6):
        prefetch(rows.data + row * rows.row_stride + 64 * line)


cdef void write_rows(
    const Distance* distance, const Staging* staging, Py_ssize_t count, char* panel, Py_ssize_t lane
) noexcept nogil:
    """Encode the staged centred rows into a panel, from `lane` on."""
    cdef real* steps = <real*>panel + lane
    cdef uint32_t* groups = <uint32_t*>(panel + PANEL_HEADER_BYTES) + lane
    cdef const uint32_t* codes = <const uint32_t*>staging.codes
    cdef Py_ssize_t item, group, stride = staging.stride
    if distance.norm == SQUARES:
        for item in range(count):
            steps[item] = step_for(staging.coordinates + item * stride, distance.point_width, LARGEST_CODE)
    for item in range(count):
        encode_row(distance, staging.coordinates + item * stride, staging.codes + item * stride, steps + item)
    for group in range(groups_of(distance)):
        for item in range(count):
            groups[group * PANEL_ROWS + item] = codes[item * (stride >> 2) + group]


cdef int pack(
    Workspace* workspace,
    const Quantization* quantization,
    const Matrix* rows,
    const int32_t* order,
    Py_ssize_t n_rows,
    char* panels,
) except -1 nogil:
    """Write whole panels for the first `n_rows` of `order`, or if that is NULL, of the rows."""
    cdef Py_ssize_t item, row, count, start = 0, size = panel_size(workspace.distance)
    cdef char* last = panels + n_rows // PANEL_ROWS * size
    cdef Staging staging
    allocate_staging(workspace, &staging)
    if n_rows % PANEL_ROWS:
        memset(last, 0, size)
        for item in range(n_rows % PANEL_ROWS, PANEL_ROWS):
            (<real*>last)[PANEL_ROWS + item] = INFINITY
    while start < n_rows:
        count = min(staging.capacity, n_rows - start)
        for item in range(count):
            row = start + item
            if order != NULL:
                fetch_row(rows, order[min(row + staging.capacity, n_rows - 1)])
                row = order[row]
            centre_row(workspace, quantization, rows, row, staging.coordinates + item * staging.stride)
        write_rows(
            workspace.distance, &staging, count, panels + start // PANEL_ROWS * size, start % PANEL_ROWS
        )
        spend(workspace, count * staging.stride)
        start += count
    return 0


cdef int sketch(
    Workspace* workspace, const Quantization* quantization, const Matrix* rows, const Matrix* out
) except -1 nogil:
    cdef real projected[SKETCH_WIDTH]
    cdef char* place
    cdef Py_ssize_t item, count, axis, start = 0, width = workspace.distance.point_width
    cdef Staging staging
    allocate_staging(workspace, &staging)
    while start < rows.n_rows:
        count = min(staging.capacity, rows.n_rows - start)
        for item in range(count):
            centre_row(
                workspace, quantization, rows, start + item, staging.coordinates + item * staging.stride
            )
        for item in range(count):
            project(quantization.axes, width, staging.coordinates + item * staging.stride, projected)
            for axis in range(SKETCH_WIDTH):
                place = out.data + (start + item) * out.row_stride + axis * out.column_stride
                (<real*>place)[0] = projected[axis]
        spend(workspace, count * width)
        start += count
    return 0


cdef int centre(
    Workspace* workspace, const Quantization* quantization, const Matrix* rows, const Matrix* out
) except -1 nogil:
    cdef Py_ssize_t row
    for row in range(rows.n_rows):
        centre_row(workspace, quantization, rows, row, <real*>(out.data + row * out.row_stride))
    return 0


def install(size_t kernels):
    (<PackKernels*>kernels).panel_rows = PANEL_ROWS
    (<PackKernels*>kernels).panel_bytes = panel_bytes
    (<PackKernels*>kernels).pack = pack
    (<PackKernels*>kernels).sketch = sketch
    (<PackKernels*>kernels).centre = centre
