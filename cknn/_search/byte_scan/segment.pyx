"""The byte scan's segment, and the quantizer that turns rows into its panels and sketches."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.byte_scan.layout cimport SKETCH_WIDTH, Leading, PackKernels, Panels, Quantization
from cknn._search.byte_scan.parts cimport search_in_parts, suits_parts
from cknn._search.distance.metric cimport Metric
from cknn._search.float_scan.segment cimport FloatScanSegment
from cknn._search.storage.rows cimport Matrix
from cknn._search.storage.views cimport matrix_of, readable, vector_data
from cknn._search.tree.segment cimport TreeSegment
from cknn._search.workspace cimport Scratch, scratch_for

from cknn._search.byte_scan.axes import padded
from cknn._search.simd.levels import kernel

cnp.import_array()

# For the Python modules. A plain assignment would name the C constant.
globals().update(SKETCH_WIDTH=SKETCH_WIDTH)


cdef enum:
    # A shorter scan is over before another thread could wake.
    LEAST_SHARED_BYTES = 6 << 20


cdef narrowed(cnp.ndarray centre, cnp.ndarray scales):
    """Both as floats, unless that would move the centre, or let a difference or a scale out of range."""
    cdef Py_ssize_t column, width = len(centre)
    cdef const double* middle = <const double*>vector_data(centre, cnp.NPY_FLOAT64, width)
    cdef const double* scale = <const double*>vector_data(scales, cnp.NPY_FLOAT64, width)
    both = np.empty((2, width), np.float32)
    cdef float* out = <float*>cnp.PyArray_DATA(both)
    for column in range(width):
        if not (-1e30 < middle[column] < 1e30 and 1e-30 < scale[column] < 1e30):
            return None
        out[column], out[width + column] = middle[column], scale[column]
        if out[column] != middle[column]:
            return None
    return both


cdef class Quantizer:
    cdef Quantization quantization
    cdef PackKernels kernels
    cdef Metric metric
    cdef readonly object calibration
    cdef tuple kept_alive
    cdef readonly Py_ssize_t panel_rows, panel_bytes

    def __init__(self, Metric metric, calibration, level=None):
        cdef Py_ssize_t width = metric.distance.point_width
        halved, doubled, axes = 0.5 * calibration.centre, 2 * calibration.scales, calibration.axes
        kernel(level or metric.level, "byte_scan.pack_simd", 32).install(<size_t>&self.kernels)
        self.metric = metric
        self.calibration = calibration
        narrow = narrowed(calibration.centre, calibration.scales) if metric.norm == "squares" else None
        self.kept_alive = halved, doubled, narrow
        self.panel_rows = self.kernels.panel_rows
        self.panel_bytes = self.kernels.panel_bytes(&metric.distance)
        self.quantization = Quantization(
            centre=<const double*>vector_data(halved, cnp.NPY_FLOAT64, width),
            scales=<const double*>vector_data(doubled, cnp.NPY_FLOAT64, width),
            narrow_centre=<const float*>vector_data(narrow, cnp.NPY_FLOAT32, 2 * width),
            narrow_scales=NULL,
            unit=calibration.unit,
            typical_norm=calibration.typical_norm,
            axes=<const float*>vector_data(axes, cnp.NPY_FLOAT32, SKETCH_WIDTH * width),
        )
        if narrow is not None:
            self.quantization.narrow_scales = self.quantization.narrow_centre + width

    def centred(self, cnp.ndarray rows):
        """The rows' points, centred and scaled as they are before they are rounded to codes."""
        rows = readable(rows)
        out = padded(len(rows), self.metric.point_width)
        cdef Matrix matrix = matrix_of(rows), points = matrix_of(out)
        cdef Scratch scratch = scratch_for(&self.metric.distance, None)
        with nogil:
            self.kernels.centre(&scratch.workspace, &self.quantization, &matrix, &points)
        return out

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


cdef class LeadingPanels:
    cdef Leading layout
    cdef readonly Quantizer quantizer
    cdef readonly cnp.ndarray axes, panels

    def __init__(self, Quantizer quantizer, cnp.ndarray axes, cnp.ndarray panels):
        self.quantizer, self.axes, self.panels = quantizer, axes, panels
        self.layout = Leading(
            data=<const char*>vector_data(panels, cnp.NPY_UINT8, 0),
            distance=&quantizer.metric.distance,
            quantization=quantizer.quantization,
            axes=<const float*>vector_data(axes, cnp.NPY_FLOAT32, 0),
        )


cdef class ByteScanSegment(FloatScanSegment):
    """`row_numbers` is the row at each position of the panels, if they are not in their own order."""

    cdef Panels layout
    cdef readonly Quantizer quantizer
    cdef readonly cnp.ndarray panels, row_numbers, boundaries
    cdef readonly TreeSegment panel_tree
    cdef readonly LeadingPanels leading

    def __init__(
        self, cnp.ndarray rows, Quantizer quantizer, cnp.ndarray panels, cnp.ndarray row_numbers,
        cnp.ndarray boundaries, TreeSegment panel_tree,
    ):
        super().__init__(quantizer.metric, rows)
        self.quantizer, self.panels = quantizer, panels
        self.row_numbers, self.boundaries = row_numbers, boundaries
        self.view.row_numbers = <const int32_t*>vector_data(row_numbers, cnp.NPY_INT32, len(self))
        self.view.layout = &self.layout
        self.layout.quantization = quantizer.quantization
        self.layout.data = <char*>cnp.PyArray_DATA(panels)
        self.layout.panel_bytes = quantizer.panel_bytes
        self.layout.boundaries = <const Py_ssize_t*>vector_data(boundaries, cnp.NPY_INTP, 1)
        self.layout.n_panels = (self.layout.boundaries[0] + quantizer.panel_rows - 1) // quantizer.panel_rows
        self.layout.n_runs = len(boundaries) - 1
        self.layout.float_scan = self.search
        kernel(self.metric.level, "byte_scan.search_simd", 32).install(<size_t>&self.layout.byte_scan)
        self.search = self.layout.byte_scan
        if panel_tree is None and self.layout.n_panels * quantizer.panel_bytes >= LEAST_SHARED_BYTES:
            self.search = search_in_parts
        if panel_tree is not None:
            # Only the boxes are searched, so the sketches themselves can go.
            panel_tree.columns = panel_tree.rows = panel_tree.row_numbers = None
            self.panel_tree = panel_tree
            self.layout.panel_tree = &panel_tree.tree

    def lead_with(self, LeadingPanels leading not None):
        """A search that is under way in another thread finishes its block without them."""
        if self.leading is not None:
            raise RuntimeError("A search may be reading the leading panels that the segment has.")
        self.leading = leading
        # Leaving the interpreter and returning is a memory barrier: whoever sees the pointer sees the panels.
        with nogil:
            pass
        self.layout.leading = &leading.layout

    def shares_rows(self, Py_ssize_t n_queries, Py_ssize_t k):
        return self.search == search_in_parts and suits_parts(n_queries, k)

    def order(self, queries, run):
        if self.panel_tree is not None:
            return self.panel_tree.leaf_order(queries, run, self.rows.nbytes, self.quantizer.sketch)
