"""The byte scan's segment, and the quantizer that turns rows into its panels and sketches."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, PackKernels, Panels, Quantization
from cknn._search.distance.metric cimport Metric
from cknn._search.float_scan.segment cimport FloatScanSegment
from cknn._search.storage.rows cimport Matrix
from cknn._search.storage.views cimport matrix_of, readable, vector_data
from cknn._search.tree.segment cimport TreeSegment
from cknn._search.workspace cimport Scratch, scratch_for

from cknn._search.simd.levels import kernel

cnp.import_array()

# For the Python modules. A plain assignment would name the C constant.
globals().update(SKETCH_WIDTH=SKETCH_WIDTH)


cdef class Quantizer:
    cdef Quantization quantization
    cdef PackKernels kernels
    cdef Metric metric
    cdef tuple kept_alive
    cdef readonly Py_ssize_t panel_rows, panel_bytes

    def __init__(self, Metric metric, calibration):
        cdef Py_ssize_t width = metric.distance.point_width
        halved, doubled, axes = 0.5 * calibration.centre, 2 * calibration.scales, calibration.axes
        kernel(metric.level, "byte_scan.pack_simd", 32).install(<size_t>&self.kernels)
        self.metric = metric
        self.kept_alive = halved, doubled, axes
        self.panel_rows = self.kernels.panel_rows
        self.panel_bytes = self.kernels.panel_bytes(&metric.distance)
        self.quantization = Quantization(
            centre=<const double*>vector_data(halved, cnp.NPY_FLOAT64, width),
            scales=<const double*>vector_data(doubled, cnp.NPY_FLOAT64, width),
            unit=calibration.unit,
            typical_norm=calibration.typical_norm,
            axes=<const float*>vector_data(axes, cnp.NPY_FLOAT32, SKETCH_WIDTH * width),
        )

    def sketch(self, cnp.ndarray rows, cnp.ndarray out=None):
        """The rows' projections on the principal axes."""
        rows = readable(rows)
        out = np.empty((len(rows), SKETCH_WIDTH), np.float32) if out is None else out
        cdef Matrix matrix = matrix_of(rows), sketches = matrix_of(out)
        cdef Scratch scratch = scratch_for(&self.metric.distance, None)
        with nogil:
            self.kernels.sketch(&scratch.workspace, &self.quantization, &matrix, &sketches)
        return out

    def pack(self, cnp.ndarray rows, cnp.ndarray order, cnp.ndarray out):
        """Write the panels of `rows[order]`, or of all the rows if `order` is None."""
        cdef Matrix matrix = matrix_of(rows)
        cdef Py_ssize_t count = len(rows if order is None else order)
        cdef Py_ssize_t n_panels = (count + self.panel_rows - 1) // self.panel_rows
        cdef const int32_t* numbers = <const int32_t*>vector_data(order, cnp.NPY_INT32, count)
        cdef char* panels = <char*>vector_data(out, cnp.NPY_UINT8, n_panels * self.panel_bytes)
        cdef Scratch scratch = scratch_for(&self.metric.distance, None)
        with nogil:
            self.kernels.pack(&scratch.workspace, &self.quantization, &matrix, numbers, count, panels)


cdef class ByteScanSegment(FloatScanSegment):
    """`row_numbers` is the row at each position of the panels, if they are not in their own order."""

    cdef Panels panels
    cdef Quantizer quantizer
    cdef TreeSegment panel_tree
    cdef tuple kept_alive

    def __init__(
        self, cnp.ndarray rows, Quantizer quantizer, cnp.ndarray panels, cnp.ndarray row_numbers,
        cnp.ndarray boundaries, TreeSegment panel_tree,
    ):
        super().__init__(quantizer.metric, rows)
        self.quantizer = quantizer
        self.kept_alive = panels, row_numbers, boundaries
        self.view.row_numbers = <const int32_t*>vector_data(row_numbers, cnp.NPY_INT32, len(self))
        self.view.layout = &self.panels
        self.panels.quantization = quantizer.quantization
        self.panels.data = <char*>cnp.PyArray_DATA(panels)
        self.panels.boundaries = <const Py_ssize_t*>vector_data(boundaries, cnp.NPY_INTP, 1)
        self.panels.n_runs = len(boundaries) - 1
        self.panels.float_scan = self.search
        kernel(self.metric.level, "byte_scan.search_simd", 32).install(<size_t>&self.search)
        if panel_tree is not None:
            # Only the boxes are searched, so the sketches themselves can go.
            panel_tree.columns = panel_tree.rows = panel_tree.row_numbers = None
            self.panel_tree = panel_tree
            self.panels.panel_tree = &panel_tree.tree

    def order(self, queries, run):
        if self.panel_tree is not None:
            return self.panel_tree.leaf_order(queries, run, self.rows.nbytes, self.quantizer.sketch)
