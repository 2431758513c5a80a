"""Turn rows into the byte filter's panels and sketches."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from cknn._search.structs cimport SKETCH_WIDTH, Matrix
from cknn._search.views cimport matrix_of, readable, vector_data
from cknn._search.workspace cimport Cancellation, Scratch

cnp.import_array()


cdef class Coder:
    def __init__(self, Level level, Metric metric, calibration):
        cdef Py_ssize_t width = metric.distance.point_width
        halved, doubled, axes = 0.5 * calibration.centre, 2 * calibration.scales, calibration.axes
        self.level = level
        self.metric = metric
        self.kept_alive = halved, doubled, axes
        self.panel_rows = level.kernels.panel_rows
        self.panel_bytes = level.kernels.panel_bytes(&metric.distance)
        self.coding = Coding(
            centre=<const double*>vector_data(halved, cnp.NPY_FLOAT64, width),
            scales=<const double*>vector_data(doubled, cnp.NPY_FLOAT64, width),
            unit=calibration.unit,
            typical_norm=calibration.typical_norm,
            axes=<const float*>vector_data(axes, cnp.NPY_FLOAT32, SKETCH_WIDTH * width),
        )

    def sketch(self, cnp.ndarray rows, cnp.ndarray out, Cancellation cancellation):
        rows = readable(rows)
        cdef Matrix matrix = matrix_of(rows), sketches = matrix_of(out)
        cdef Scratch scratch = Scratch(self.level, self.metric, cancellation)
        with nogil:
            self.level.kernels.sketch(&scratch.workspace, &self.coding, &matrix, &sketches)

    def pack(self, cnp.ndarray rows, cnp.ndarray order, cnp.ndarray out, Cancellation cancellation):
        """Write the panels of `rows[order]`, or of all the rows if `order` is None."""
        cdef Matrix matrix = matrix_of(rows)
        cdef Py_ssize_t count = len(rows if order is None else order)
        cdef Py_ssize_t n_panels = (count + self.panel_rows - 1) // self.panel_rows
        cdef const int32_t* numbers = <const int32_t*>vector_data(order, cnp.NPY_INT32, count)
        cdef char* panels = <char*>vector_data(out, cnp.NPY_UINT8, n_panels * self.panel_bytes)
        cdef Scratch scratch = Scratch(self.level, self.metric, cancellation)
        with nogil:
            self.level.kernels.pack(&scratch.workspace, &self.coding, &matrix, numbers, count, panels)
