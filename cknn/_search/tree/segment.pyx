"""The KD-tree's segment. build.py allocates its arrays, and shares the building among threads."""

import numpy as np

from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport Coordinates, is_mapped, map_query
from cknn._search.distance.metric cimport Metric
from cknn._search.storage.rows cimport FLOAT32, Matrix, read_row
from cknn._search.storage.segment_view cimport SegmentView
from cknn._search.storage.views cimport matrix_of, vector_data
from cknn._search.tree.cuts cimport LOCATED, Range, find_leaves
from cknn._search.tree.layout cimport FAN_OUT, Cut, Node, tree_of
from cknn._search.workspace cimport LOCKSTEP, Cancellation, Scratch, Workspace, reserve, scratch_for

from cknn._search.simd.levels import kernel
from cknn._threads import spans

cnp.import_array()

# For the Python modules. A plain assignment would name the C constant.
globals().update(CUT_BYTES=sizeof(Cut), FAN_OUT=FAN_OUT)

cdef enum:
    FEWEST_ORDERED_QUERIES = 256
    # Sparser queries share no leaves, in any order.
    ROWS_PER_ORDERED_QUERY = 128
    # Fewer bytes of rows stay in the nearest caches whatever the order of the queries.
    LEAST_ORDERED_BYTES = 1 << 17
    FINEST_ORDER_LOG2 = 3  # few leaves are smaller


ctypedef fused lane_type:
    float
    double


cdef void restore_order(
    const SegmentView* segment, Py_ssize_t start, Py_ssize_t stop, lane_type* out
) noexcept nogil:
    cdef const lane_type* columns = <const lane_type*>tree_of(segment).columns
    cdef Py_ssize_t position, column, row, width = segment.rows.n_columns
    for position in range(segment.rows.n_rows):
        row = segment.row_numbers[position]
        if start <= row < stop:
            for column in range(width):
                out[(row - start) * width + column] = columns[column * tree_of(segment).stride + position]


cdef Py_ssize_t link_cuts(Cut* cut, const Cut* end) noexcept nogil:
    """Link a cut to those under it, which follow it in preorder. Returns their number, with itself."""
    cdef Py_ssize_t side, size = 1
    for side in range(2):
        cut.next[side] = 0
        if cut + size == end:
            continue
        if cut[size].edges[0] == cut.edges[side] and cut[size].edges[2] == cut.edges[side + 1]:
            cut.next[side] = size
            size += link_cuts(cut + size, end)
    return size


cdef order_by(cnp.ndarray keys, Py_ssize_t largest, int shift):
    """A stable argsort of `keys >> shift` by counting, for keys from 0 to `largest`."""
    cdef Py_ssize_t item, count = len(keys), n_buckets = (largest >> shift) + 1
    cdef const int* key = <const int*>vector_data(keys, cnp.NPY_INT, count)
    order, bucket_starts = np.empty(count, np.intp), np.zeros(n_buckets + 1, np.intp)
    cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(order)
    cdef Py_ssize_t* starts = <Py_ssize_t*>cnp.PyArray_DATA(bucket_starts)
    with nogil:
        for item in range(count):
            starts[(key[item] >> shift) + 1] += 1
        for item in range(n_buckets):
            starts[item + 1] += starts[item]
        for item in range(count):
            out[starts[key[item] >> shift]] = item
            starts[key[item] >> shift] += 1
    return order


cdef class TreeSegment(Segment):
    """`columns` holds the points, column by column. They are the rows themselves unless `rows` is given."""

    def __init__(self, Metric metric, cnp.ndarray columns, rows, Py_ssize_t leaf_size, bint full_leaves):
        super().__init__(metric, columns if rows is None else rows)
        kernel(metric.level, "tree.build_simd", 8 * columns.itemsize).install(<size_t>&self.kernels)
        kernel(metric.level, "tree.search_simd", 8 * columns.itemsize).install(<size_t>&self.kernels)
        kernel(metric.level, "tree.packets_simd", 32).install(<size_t>&self.tree, <size_t>&metric.distance)
        self.columns = columns
        self.tree.is_double = columns.itemsize == 8
        self.row_numbers = np.empty(len(columns), np.int32)
        self.view.rows_in_leaf_order = rows is None
        self.tree.rows = NULL if rows is None else &self.view.rows
        self.choose_unit()
        self.view.layout = &self.tree
        self.tree.columns = cnp.PyArray_DATA(columns)
        self.tree.stride = cnp.PyArray_STRIDE(columns, 1) // columns.itemsize
        self.tree.row_numbers = <int32_t*>cnp.PyArray_DATA(self.row_numbers)
        self.view.row_numbers = self.tree.row_numbers
        self.tree.node_bytes = sizeof(Node) + 2 * FAN_OUT * columns.shape[1] * columns.itemsize
        self.tree.leaf_size = leaf_size
        self.tree.full_leaves = full_leaves
        self.search = self.kernels.search
        self.algorithm = "kd_tree"
        self.inline_queries = 16
        self.block_size = 2 * LOCKSTEP

    @property
    def node_bytes(self):
        return self.tree.node_bytes

    @property
    def leaf_size(self):
        return self.tree.leaf_size

    def split(
        self, cnp.ndarray numbers, Py_ssize_t start, Py_ssize_t stop, cnp.ndarray cut,
        Cancellation cancellation,
    ):
        """Split a range in two and return the boundary, or `start` if its points are all the same."""
        cdef Scratch scratch = scratch_for(&self.metric.distance, cancellation)
        cdef Cut* out = <Cut*>vector_data(cut, cnp.NPY_UINT8, sizeof(Cut))
        with nogil:
            start = self.kernels.split(
                &scratch.workspace, &self.tree, cnp.PyArray_DATA(numbers), start, stop, out
            )
        return start

    def grow(
        self,
        cnp.ndarray numbers,
        Py_ssize_t start,
        Py_ssize_t stop,
        cnp.ndarray nodes,
        cnp.ndarray cuts,
        Cancellation cancellation,
    ):
        """Build a range's subtree into the rows of `nodes` and `cuts`, and return those used."""
        cdef Scratch scratch = scratch_for(&self.metric.distance, cancellation)
        cdef char* out = <char*>cnp.PyArray_DATA(nodes)
        cdef Cut* cut = <Cut*>cnp.PyArray_DATA(cuts)
        cdef Py_ssize_t count
        with nogil:
            count = self.kernels.grow(
                &scratch.workspace, &self.tree, cnp.PyArray_DATA(numbers), start, stop, out, &cut
            )
        return nodes[:count], cuts[: cut - <Cut*>cnp.PyArray_DATA(cuts)]

    def set_root(self, cnp.ndarray nodes, cnp.ndarray cuts, subtree_roots):
        """Take the last node as the root, first making it the parent of any subtrees given."""
        cdef char* first = <char*>cnp.PyArray_DATA(nodes)
        cdef char* root = first + (len(nodes) - 1) * self.tree.node_bytes
        cdef Py_ssize_t number
        for number in subtree_roots:
            self.kernels.adopt(
                &self.metric.distance, &self.tree, root, first + number * self.tree.node_bytes
            )
        link_cuts(<Cut*>cnp.PyArray_DATA(cuts), <Cut*>cnp.PyArray_DATA(cuts) + len(cuts))
        self.use_arrays(None, nodes, cuts)

    def use_arrays(self, cnp.ndarray row_numbers, cnp.ndarray nodes, cnp.ndarray cuts):
        """Those of a finished tree, which are trusted. None keeps the row numbers that it has."""
        if row_numbers is not None:
            self.row_numbers = row_numbers
            self.view.row_numbers = self.tree.row_numbers = <int32_t*>cnp.PyArray_DATA(row_numbers)
        self.nodes, self.cuts = nodes, cuts
        self.tree.cuts = <Cut*>cnp.PyArray_DATA(cuts)
        self.tree.root = cnp.PyArray_BYTES(nodes) + (len(nodes) - 1) * self.tree.node_bytes
        self.tree.height = (<const Node*>self.tree.root).height

    def locate(self, cnp.ndarray queries, cnp.ndarray out):
        """Write the first position of the leaf that each query falls in. Any values will do."""
        cdef Matrix matrix = matrix_of(queries)
        cdef int* starts = <int*>vector_data(out, cnp.NPY_INT, matrix.n_rows)
        cdef Scratch scratch = scratch_for(&self.metric.distance, None)
        cdef Workspace* workspace = &scratch.workspace
        cdef Py_ssize_t item, count, first = 0, width = self.metric.distance.point_width
        cdef double* room = <double*>reserve(&workspace.search, LOCATED * width * sizeof(double))
        cdef const double* points[LOCATED]
        cdef bint mapped = is_mapped(workspace.distance)
        cdef Coordinates query
        cdef Range leaves[LOCATED]
        with nogil:
            while first < matrix.n_rows:
                count = min(matrix.n_rows - first, <Py_ssize_t>LOCATED)
                for item in range(count):
                    query.point = room + item * width
                    query.values = <double*>read_row(
                        &matrix, first + item, workspace.row if mapped else query.point
                    )
                    map_query(workspace.distance, &query)
                    points[item] = query.point if mapped else query.values
                find_leaves(&self.tree, points, count, leaves)
                for item in range(count):
                    starts[first + item] = leaves[item].start
                first += count

    def order(self, queries, run):
        if len(queries) >= len(self) // ROWS_PER_ORDERED_QUERY:
            # Packets need an order however few the rows are.
            searched_bytes = self.rows.nbytes if self.tree.search_packets == NULL else LEAST_ORDERED_BYTES
            return self.leaf_order(queries, run, searched_bytes, np.asarray)

    def leaf_order(self, queries, run, searched_bytes, to_points):
        """Neighbouring queries meet the same leaves, so in this order they find those still in cache."""
        if len(queries) < FEWEST_ORDERED_QUERIES or searched_bytes < LEAST_ORDERED_BYTES:
            return None
        homes = np.empty(len(queries), np.intc)
        run(
            lambda span: self.locate(to_points(queries[span]), homes[span]),
            spans(len(queries), (1 << 18) // (queries.shape[1] + 16)),
        )
        return order_by(homes, len(self), max(int(len(self) // len(queries)).bit_length(), FINEST_ORDER_LOG2))

    def read_into(self, cnp.ndarray out, Py_ssize_t start):
        if not self.view.rows_in_leaf_order:
            return super().read_into(out, start)
        cdef cnp.ndarray found = out if out.dtype == self.rows.dtype else np.empty_like(out, self.rows.dtype)
        cdef Py_ssize_t stop = start + len(out)
        cdef char* values = <char*>cnp.PyArray_DATA(found)
        with nogil:
            if self.view.rows.type.code == FLOAT32:
                restore_order(&self.view, start, stop, <float*>values)
            else:
                restore_order(&self.view, start, stop, <double*>values)
        if found is not out:
            out[:] = found
