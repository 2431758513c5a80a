"""Write the byte filter's panels, and the sketches that order them."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from cknn._search.kernels.codes cimport (
    GROUP_BYTES,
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
    SKETCH_WIDTH,
    SQUARES,
    Distance,
    Kernels,
    Matrix,
    Panels,
    Part,
    Workspace,
)
from cknn._search.workspace cimport carve, reserve, spend, whole_lines

cdef enum:
    ROWS_AHEAD = 4


cdef Py_ssize_t panel_bytes(const Distance* distance) noexcept nogil:
    return panel_size(distance)


cdef inline void pack_row(
    const Distance* distance, real* coordinates, uint8_t* codes, char* panel, Py_ssize_t lane
) noexcept nogil:
    """The scan computes offset - gain * step * (its byte sum), so each norm sets those to suit."""
    cdef real* step = <real*>panel + lane
    cdef real* offset = step + PANEL_ROWS
    cdef real* error = offset + PANEL_ROWS
    cdef Py_ssize_t group, n_groups = groups_of(distance)
    cdef Coded coded
    if distance.norm == SQUARES:
        encode(SQUARES, distance.point_width, coordinates, LARGEST_CODE, ROW_BIAS, codes, &coded)
        step[0] = coded.step
        offset[0] = coded.coded_squares * (1 - float_rounding(distance)) - coded.error * coded.error
    else:
        encode(distance.norm, distance.point_width, coordinates, LARGEST_CODE, LARGEST_CODE, codes, &coded)
        step[0] = 1
        offset[0] = coded.code_sum + 4 * n_groups * LARGEST_CODE if distance.norm == ABSOLUTES else 0
    error[0] = coded.error
    for group in range(n_groups):
        memcpy(panel + PANEL_HEADER_BYTES + group * GROUP_BYTES + 4 * lane, codes + 4 * group, 4)


cdef int pack(Workspace* workspace, const Part* part, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
    """Write panels `start` to `stop`."""
    cdef const Distance* distance = workspace.distance
    cdef char* memory = reserve(&workspace.search, 2 * whole_lines(coordinate_bytes(distance)))
    cdef real* coordinates = <real*>carve(&memory, coordinate_bytes(distance))
    cdef Py_ssize_t number, lane, position, line, n_rows = part.rows.n_rows
    cdef const char* upcoming
    cdef const double* point
    cdef char* panel
    for number in range(start, stop):
        panel = part.panels.data + number * panel_size(distance)
        if (number + 1) * PANEL_ROWS > n_rows:
            memset(panel, 0, panel_size(distance))
        for lane in range(PANEL_ROWS):
            position = number * PANEL_ROWS + lane
            if position >= n_rows:
                (<real*>panel)[PANEL_ROWS + lane] = INFINITY
                continue
            upcoming = part.rows.data + stored_at(part, min(position + ROWS_AHEAD, n_rows - 1)) * part.rows.row_stride
            for line in range((part.rows.row_stride + 127) >> 6):
                prefetch(upcoming + 64 * line)
            point = read_point(workspace, &part.rows, stored_at(part, position))
            centre_point(distance, &part.panels, point, coordinates)
            pack_row(distance, coordinates, <uint8_t*>memory, panel, lane)
        spend(workspace, PANEL_ROWS * distance.point_width)
    return 0


cdef int sketch(Workspace* workspace, const Panels* panels, const Matrix* rows, const Matrix* out) except -1 nogil:
    cdef real* coordinates = <real*>reserve(&workspace.search, coordinate_bytes(workspace.distance))
    cdef real projected[SKETCH_WIDTH]
    cdef Py_ssize_t row, axis, width = workspace.distance.point_width
    for row in range(rows.n_rows):
        centre_point(workspace.distance, panels, read_point(workspace, rows, row), coordinates)
        project(panels, width, coordinates, projected)
        for axis in range(SKETCH_WIDTH):
            (<real*>(out.data + row * out.row_stride + axis * out.column_stride))[0] = projected[axis]
        spend(workspace, width)
    return 0


def install(size_t kernels):
    (<Kernels*>kernels).panel_rows = PANEL_ROWS
    (<Kernels*>kernels).panel_bytes = panel_bytes
    (<Kernels*>kernels).pack = pack
    (<Kernels*>kernels).sketch = sketch
