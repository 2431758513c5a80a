from libc.stdint cimport int32_t

from cknn._search.distance.distance cimport Distance
from cknn._search.results.nearest cimport Search
from cknn._search.storage.rows cimport Matrix
from cknn._search.tree.layout cimport Tree
from cknn._search.workspace cimport Workspace


cdef enum:
    SKETCH_WIDTH = 8


# How points become the byte filter's codes: see codes.pxd.
cdef struct Quantization:
    const double* centre
    const double* scales
    const float* narrow_centre  # the same in floats, and not halved, or NULL if floats will not do
    const float* narrow_scales
    double unit  # a distance between coded points, per unit of distance between points
    double typical_norm
    const float* axes  # to project on for a sketch, or NULL


# Panels of the same rows in the same order, but of their projections on some leading principal axes.
cdef struct Leading:
    const char* data
    const Distance* distance  # Euclidean, between projections
    Quantization quantization
    const float* axes


# The byte filter's copy of the points, in panels of one register tile's rows:
#
#   | steps | offsets | errors | columns 0-3 of each row | columns 4-7 of each row | ...
cdef struct Panels:
    char* data
    Py_ssize_t panel_bytes
    Py_ssize_t first_panel  # of those to search, if there is no panel tree
    Py_ssize_t n_panels
    # The panels end at the first of these positions. Runs of identical rows lie between the rest.
    const Py_ssize_t* boundaries
    Py_ssize_t n_runs
    Quantization quantization
    # Optionally, the rows are in the leaf order of a tree over their sketches.
    const Tree* panel_tree
    const Leading* leading  # NULL at first. It may be set, once, while searches run.
    Search byte_scan
    Search float_scan  # for the queries whose neighbours bytes cannot tell apart


cdef struct PackKernels:
    Py_ssize_t panel_rows
    Py_ssize_t (*panel_bytes)(const Distance*) noexcept nogil
    int (*sketch)(Workspace*, const Quantization*, const Matrix* rows, const Matrix* out) except -1 nogil
    int (*centre)(Workspace*, const Quantization*, const Matrix* rows, const Matrix* out) except -1 nogil
    int (*pack)(
        Workspace*, const Quantization*, const Matrix* rows, const int32_t* order, Py_ssize_t count, char* out
    ) except -1 nogil
