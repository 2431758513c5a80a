"""The objects that own a run of training rows and its search structure.

tree.py and scan.py allocate the arrays and share the building among threads. After that a segment
never changes.
"""

import numpy as np

from libc.stdint cimport int32_t

from cknn._search.structs cimport FAN_OUT, NO_NORM, PARTY, SKETCH_WIDTH, LaneKernels, Matrix, Node
from cknn._search.unfiltered cimport scan_unfiltered
from cknn._search.views cimport matrix_of, vector_data
from cknn._search.workspace cimport Scratch

cnp.import_array()

# The structs' constants, for the Python modules. A plain assignment would name the C constant.
globals().update(FAN_OUT=FAN_OUT, SKETCH_WIDTH=SKETCH_WIDTH)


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
        cdef Scratch scratch = Scratch(self.level, self.metric, cancellation)
        cdef LaneKernels* lanes = lanes_of(self)
        with nogil:
            start = lanes.split(&scratch.workspace, &self.part.tree, cnp.PyArray_DATA(numbers), start, stop)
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
        cdef Scratch scratch = Scratch(self.level, self.metric, cancellation)
        cdef LaneKernels* lanes = lanes_of(self)
        cdef char* out = <char*>cnp.PyArray_DATA(nodes)
        cdef Py_ssize_t count
        with nogil:
            count = lanes.grow(
                &scratch.workspace, &self.part.tree, cnp.PyArray_DATA(numbers), start, stop, out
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
        cdef Scratch scratch = Scratch(self.level, self.metric, None)
        cdef LaneKernels* lanes = lanes_of(self)
        with nogil:
            lanes.locate(&scratch.workspace, &self.part, &matrix, grain, homes)


cdef class ScanSegment(Segment):
    def __init__(self, Level level, Metric metric, cnp.ndarray rows, bint float32_lanes):
        super().__init__(level, metric, rows)
        self.part.float32_lanes = float32_lanes
        self.search = lanes_of(self).scan
        # Every block reads all the rows. While those stay in cache, small blocks keep the queries there too.
        self.block_size = min(max(rows.size >> 12, 128), 512)
        if metric.distance.norm == NO_NORM:
            self.search = scan_unfiltered

    def use_panels(
        self, Coder coder, cnp.ndarray panels, cnp.ndarray order, cnp.ndarray boundaries, TreeSegment outline
    ):
        """Search through these panels. `order` is the row at each position."""
        self.coder = coder
        self.kept_alive += [panels, order, boundaries]
        self.part.panels.coding = coder.coding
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
