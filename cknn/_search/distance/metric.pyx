"""A distance with its parameters, in the form that the searches use."""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN

from cknn._search.distance.distance cimport (
    ABSOLUTES, LARGEST, MISMATCHES, NO_NORM, POWERS, SQUARES, PairFunction, is_mapped, radius_of,
)

from cknn._search.simd.levels import current_level, kernel

cnp.import_array()

NORMS = {
    "squares": SQUARES,
    "absolutes": ABSOLUTES,
    "largest": LARGEST,
    "powers": POWERS,
    "mismatches": MISMATCHES,
    None: NO_NORM,
}
NORM_NAMES = {norm: name for name, norm in NORMS.items()}


cdef class Metric:
    """Immutable. The arguments are trusted: cknn.distances checks what users give.

    It is measured by one of three: `formula`, a compiled module and its function that fills in a
    `Distance`; `callback`, the address of a user's C function; or `block`, a Python function of two blocks
    of rows. `out_of_range` words the refusal of a value, and `inspect` is shown each table, to warn.

    `parameters` are numbers for the formula. `calibrate` gives more of them for a table that is about to
    become a segment, and which may yet be refused. Those fit the filters to it, and change no distance.

    It `takes_sparse` rows if a column in which both rows are 0 changes nothing in its `exact` function and
    its map. If points have length 1, `disjoint_distance` is that of rows with no column in common.
    With `negates_product` it is -a.b, which sparse rows bound directly.
    """

    def __cinit__(self, *arguments, **options):
        self.arguments = arguments, options

    def __init__(
        self, name, Py_ssize_t n_features, params=None, *,
        formula=None, size_t callback=0, size_t data=0, block=None, bint reads_row_numbers=False,
        double lowest_value=-DBL_MAX, largest_sizes=None, bint allows_nan=False, out_of_range="",
        inspect=None,
        norm=None, double p=2, weights=None, bint monotone=False,
        point_width=None, double point_error=0, bint float32_points=False,
        parameters=None, calibrate=None, calibration=None, int lane_bits=64,
        bint takes_sparse=False, bint negates_product=False, double disjoint_distance=NAN,
    ):
        self.level = current_level()
        self.name = name
        self.params = {} if params is None else params
        self.block = block
        self.reads_row_numbers = reads_row_numbers
        self.out_of_range = out_of_range
        self.inspect = inspect
        self.monotone = monotone
        self.takes_sparse = takes_sparse
        self.negates_product = negates_product
        self.disjoint_distance = disjoint_distance
        self.float32_points = float32_points
        self.distance.n_features = n_features
        self.distance.lowest_value = lowest_value
        self.distance.allows_nan = allows_nan
        self.distance.callback = <PairFunction>callback
        self.distance.data = <void*>data if block is None else <void*>block
        self.distance.norm = NORMS[norm]
        self.distance.p = p
        self.distance.total_weight = n_features
        self.distance.least_safe_sum = 2.0**-900
        self.distance.point_width = point_width or n_features
        self.distance.point_error = point_error
        if largest_sizes is not None:
            self.largest_sizes = np.array(largest_sizes, np.float64)
            self.distance.largest_sizes = <const double*>cnp.PyArray_DATA(self.largest_sizes)
        if weights is not None:
            self.weigh(np.array(weights, np.float64))
        self.calibrate = calibrate
        if parameters is not None:
            self.parameters = np.ascontiguousarray(parameters, np.float64)
            self.distance.parameters = <const double*>cnp.PyArray_DATA(self.parameters)
        if calibration is not None:
            self.calibration = np.ascontiguousarray(calibration, np.float64)
            self.distance.calibration = <const double*>cnp.PyArray_DATA(self.calibration)
        if formula is not None:
            getattr(kernel(self.level, formula[0], lane_bits), formula[1])(<size_t>&self.distance)

    def calibrated(self, calibration):
        """The same distance, for the one segment whose rows `calibrate` gave these numbers for."""
        arguments, options = self.arguments
        cdef Metric twin = Metric(*arguments, **{**options, "calibration": calibration})
        twin.feature_names = self.feature_names
        return twin

    cdef weigh(self, weights):
        if self.distance.p == INFINITY:
            weights = (weights > 0).astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            self.scales = np.where(weights > 0, np.minimum(weights ** (1 / self.distance.p), DBL_MAX), 0)
            self.distance.total_weight = weights.sum()
        self.weights = weights
        self.distance.weights = <const double*>cnp.PyArray_DATA(self.weights)
        self.distance.scales = <const double*>cnp.PyArray_DATA(self.scales)
        self.distance.least_safe_sum *= max(weights.max(), 1.0)

    def radii_of(self, distances):
        """How far apart the points of rows at these distances are."""
        cdef cnp.ndarray radii = np.array(distances, np.float64, order="C")
        cdef double* values = <double*>cnp.PyArray_DATA(radii)
        cdef Py_ssize_t item
        for item in range(cnp.PyArray_SIZE(radii)):
            values[item] = radius_of(&self.distance, values[item])
        return radii

    @property
    def n_features(self):
        return self.distance.n_features

    @property
    def point_width(self):
        return self.distance.point_width

    @property
    def p(self):
        return self.distance.p

    @property
    def norm(self):
        """The norm that filters bound this distance by, or None."""
        return NORM_NAMES[self.distance.norm]

    @property
    def is_mapped(self):
        return is_mapped(&self.distance)

    @property
    def has_panel_formula(self):
        return self.distance.panel_formula != NULL

    @property
    def counts_bits(self):
        return self.distance.of_counts != NULL

    @property
    def has_callback(self):
        return self.distance.callback != NULL

    @property
    def allows_nan(self):
        return self.distance.allows_nan

    @property
    def lowest_value(self):
        return self.distance.lowest_value
