"""The objects that own a run of training rows and its search structure.

tree.py and scan.py allocate the arrays and share the building among threads. After that a segment
never changes.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cknn._search.matrix cimport read_point
from cknn._search.structs cimport (
    FAN_OUT,
    NO_NORM,
    PARTY,
    SKETCH_WIDTH,
    LaneKernels,
    Matrix,
    Node,
    Workspace,
)
from cknn._search.unfiltered cimport scan_unfiltered
from cknn._search.views cimport matrix_of, readable, vector_data
from cknn._search.workspace cimport close_workspace, open_workspace

cnp.import_array()

LAYOUT = {"fan_out": FAN_OUT, "sketch_width": SKETCH_WIDTH}


cdef class Session:
    """A workspace for the length of one method."""

    cdef Workspace workspace

    def __cinit__(self, Level level, Metric metric, Cancellation cancellation):
        open_workspace(&self.workspace, &level.kernels, &metric.distance, cancellation)

    def __dealloc__(self):
        close_workspace(&self.workspace)


def as_readable(cnp.ndarray array):
    return readable(array)


def copy_rows(Level level, Metric metric, cnp.ndarray source, cnp.ndarray target):
    """Whether every value is allowed, and is the same in the target's type."""
    source = readable(source)
    cdef Matrix source_matrix = matrix_of(source), target_matrix = matrix_of(target)
    cdef bint kept
    with nogil:
        kept = level.kernels.copy_rows(&metric.distance, &source_matrix, &target_matrix)
    return kept


def points_of(Level level, Metric metric, cnp.ndarray rows):
    """The rows as filters see them."""
    rows = readable(rows)
    cdef Matrix matrix = matrix_of(rows)
    cdef Session session = Session(level, metric, None)
    cdef Py_ssize_t row, width = metric.distance.point_width
    points = np.empty((matrix.n_rows, width))
    cdef double* out = <double*>cnp.PyArray_DATA(points)
    with nogil:
        for row in range(matrix.n_rows):
            memcpy(out + row * width, read_point(&session.workspace, &matrix, row), width * sizeof(double))
    return points


cdef class Segment:
    def __init__(self, Level level, Metric metric, cnp.ndarray rows):
        self.level = level
        self.metric = metric
        self.rows = rows
        self.kept_alive = []
        self.part.rows = matrix_of(rows)

    def __len__(self):
        return self.part.rows.n_rows

    @property
    def shape(self):
        return self.part.rows.n_rows, self.part.rows.n_columns

    @property
    def dtype(self):
        return self.rows.dtype

    def read_into(self, cnp.ndarray out, Py_ssize_t start):
        """Fill a contiguous array with the rows from `start`, in the order that they came in."""
        cdef Py_ssize_t stop = start + len(out)
        if not self.part.rows_in_leaf_order:
            out[:] = self.rows[start:stop]
            return
        cdef cnp.ndarray found = out if out.dtype == self.rows.dtype else np.empty_like(out, self.rows.dtype)
        cdef char* values = <char*>cnp.PyArray_DATA(found)
        with nogil:
            if self.part.float32_lanes:
                restore_order(&self.part, start, stop, <float*>values)
            else:
                restore_order(&self.part, start, stop, <double*>values)
        if found is not out:
            out[:] = found


ctypedef fused lane_type:
    float
    double


cdef void restore_order(const Part* part, Py_ssize_t start, Py_ssize_t stop, lane_type* out) noexcept nogil:
    cdef const lane_type* columns = <const lane_type*>part.tree.columns
    cdef Py_ssize_t position, column, row, width = part.rows.n_columns
    for position in range(part.rows.n_rows):
        row = part.row_numbers[position]
        if start <= row < stop:
            for column in range(width):
                out[(row - start) * width + column] = columns[column * part.tree.stride + position]


cdef inline LaneKernels* lanes_of(Segment segment) noexcept:
    return &segment.level.kernels.lanes[segment.part.float32_lanes]


cdef class TreeSegment(Segment):
    """`columns` holds the points, column by column. They are the rows themselves unless `rows` is given."""

    def __init__(
        self,
        Level level,
        Metric metric,
        cnp.ndarray columns,
        cnp.ndarray rows,
        Py_ssize_t leaf_size,
        bint full_leaves,
    ):
        super().__init__(level, metric, columns if rows is None else rows)
        self.columns = columns
        self.row_numbers = np.empty(len(columns), np.int32)
        self.part.rows_in_leaf_order = rows is None
        self.part.float32_lanes = columns.itemsize == 4
        self.part.tree.columns = cnp.PyArray_DATA(columns)
        self.part.tree.stride = cnp.PyArray_STRIDE(columns, 1) // columns.itemsize
        self.part.tree.row_numbers = <int32_t*>cnp.PyArray_DATA(self.row_numbers)
        self.part.row_numbers = self.part.tree.row_numbers
        self.part.tree.node_bytes = sizeof(Node) + 2 * FAN_OUT * columns.shape[1] * columns.itemsize
        self.part.tree.leaf_size = leaf_size
        self.part.tree.full_leaves = full_leaves
        self.search = lanes_of(self).search_tree
        self.block_size = PARTY

    @property
    def node_bytes(self):
        return self.part.tree.node_bytes

    @property
    def leaf_size(self):
        return self.part.tree.leaf_size

    def split(self, cnp.ndarray numbers, Py_ssize_t start, Py_ssize_t stop, Cancellation cancellation):
        """Split a range in two and return the boundary, or `start` if its points are all the same."""
        cdef Session session = Session(self.level, self.metric, cancellation)
        cdef LaneKernels* lanes = lanes_of(self)
        with nogil:
            start = lanes.split(&session.workspace, &self.part.tree, cnp.PyArray_DATA(numbers), start, stop)
        return start

    def grow(
        self,
        cnp.ndarray numbers,
        Py_ssize_t start,
        Py_ssize_t stop,
        cnp.ndarray nodes,
        Cancellation cancellation,
    ):
        """Build a range's subtree into the rows of `nodes`, and return those used."""
        cdef Session session = Session(self.level, self.metric, cancellation)
        cdef LaneKernels* lanes = lanes_of(self)
        cdef char* out = <char*>cnp.PyArray_DATA(nodes)
        cdef Py_ssize_t count
        with nogil:
            count = lanes.grow(
                &session.workspace, &self.part.tree, cnp.PyArray_DATA(numbers), start, stop, out
            )
        return nodes[:count]

    def crown(self, cnp.ndarray nodes, subtree_roots):
        """Take the last node as the root, first making it the parent of any subtrees given."""
        cdef char* first = <char*>cnp.PyArray_DATA(nodes)
        cdef char* root = first + (len(nodes) - 1) * self.part.tree.node_bytes
        cdef Py_ssize_t number
        for number in subtree_roots:
            lanes_of(self).adopt(
                &self.metric.distance, &self.part.tree, root, first + number * self.part.tree.node_bytes
            )
        self.kept_alive.append(nodes)
        self.part.tree.root = root
        self.part.tree.height = (<Node*>root).height

    def locate(self, cnp.ndarray queries, Py_ssize_t grain, cnp.ndarray out):
        """Write where each query falls in leaf order, to within about `grain` positions."""
        cdef Matrix matrix = matrix_of(queries)
        cdef int* homes = <int*>vector_data(out, cnp.NPY_INT, matrix.n_rows)
        cdef Session session = Session(self.level, self.metric, None)
        cdef LaneKernels* lanes = lanes_of(self)
        with nogil:
            lanes.locate(&session.workspace, &self.part, &matrix, grain, homes)


cdef class ScanSegment(Segment):
    def __init__(self, Level level, Metric metric, cnp.ndarray rows, bint float32_lanes):
        super().__init__(level, metric, rows)
        self.part.float32_lanes = float32_lanes
        self.search = lanes_of(self).scan
        # Every block reads all the rows. While those stay in cache, small blocks keep the queries there too.
        self.block_size = min(max(rows.size >> 12, 128), 512)
        if metric.distance.norm == NO_NORM:
            self.search = scan_unfiltered

    @property
    def panel_bytes(self):
        return self.level.kernels.panel_bytes(&self.metric.distance)

    def calibrate(self, calibration):
        """Set how points become codes: see kernels/codes.pxd."""
        cdef Py_ssize_t width = self.metric.distance.point_width
        halved, doubled, axes = 0.5 * calibration.centre, 2 * calibration.scales, calibration.axes
        self.kept_alive += [halved, doubled, axes]
        self.part.panels.centre = <const double*>vector_data(halved, cnp.NPY_FLOAT64, width)
        self.part.panels.scales = <const double*>vector_data(doubled, cnp.NPY_FLOAT64, width)
        self.part.panels.axes = <const float*>vector_data(axes, cnp.NPY_FLOAT32, SKETCH_WIDTH * width)
        self.part.panels.unit = calibration.unit
        self.part.panels.typical_norm = calibration.typical_norm

    def sketch(self, cnp.ndarray rows, cnp.ndarray out, Cancellation cancellation):
        rows = readable(rows)
        cdef Matrix matrix = matrix_of(rows), sketches = matrix_of(out)
        cdef Session session = Session(self.level, self.metric, cancellation)
        with nogil:
            self.level.kernels.sketch(&session.workspace, &self.part.panels, &matrix, &sketches)

    def use_panels(self, cnp.ndarray panels, cnp.ndarray order, cnp.ndarray boundaries, TreeSegment outline):
        """Search through these panels, once they are packed. `order` is the row at each position."""
        self.kept_alive += [panels, order, boundaries]
        self.part.row_numbers = <const int32_t*>vector_data(order, cnp.NPY_INT32, len(self))
        self.part.panels.data = <char*>cnp.PyArray_DATA(panels)
        self.part.panels.boundaries = <const Py_ssize_t*>vector_data(boundaries, cnp.NPY_INTP, 1)
        self.part.panels.n_runs = len(boundaries) - 1
        self.search = self.level.kernels.byte_scan
        if outline is not None:
            # Only the boxes are searched, so the sketches themselves can go.
            outline.columns = outline.rows = outline.row_numbers = None
            self.outline = outline
            self.part.panels.outline = &outline.part.tree

    def pack(self, Py_ssize_t start, Py_ssize_t stop, Cancellation cancellation):
        cdef Session session = Session(self.level, self.metric, cancellation)
        with nogil:
            self.level.kernels.pack(&session.workspace, &self.part, start, stop)
