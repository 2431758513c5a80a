"""A distance, in the form that the searches use."""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_PI

from cknn._search.structs cimport (
    ABSOLUTES,
    BLOCK,
    COMPILED,
    COSINE,
    HAMMING,
    HAVERSINE,
    LARGEST,
    MINKOWSKI,
    MISMATCHES,
    NO_NORM,
    POWERS,
    PRECOMPUTED,
    SQEUCLIDEAN,
    SQUARES,
    PairFunction,
)

cnp.import_array()

KINDS_AND_NORMS = {
    "minkowski": (MINKOWSKI, POWERS),
    "sqeuclidean": (SQEUCLIDEAN, SQUARES),
    "cosine": (COSINE, SQUARES),
    "haversine": (HAVERSINE, SQUARES),
    "hamming": (HAMMING, MISMATCHES),
    "precomputed": (PRECOMPUTED, NO_NORM),
    "compiled": (COMPILED, NO_NORM),
    "block": (BLOCK, NO_NORM),
}
NORM_OF_P = {1: ABSOLUTES, 2: SQUARES, INFINITY: LARGEST}
NORM_NAMES = {
    SQUARES: "squares",
    ABSOLUTES: "absolutes",
    LARGEST: "largest",
    POWERS: "powers",
    MISMATCHES: "mismatches",
}


cdef class Metric:
    """Immutable. The arguments are trusted: cknn.distances checks what users give."""

    def __init__(
        self,
        str kind,
        Py_ssize_t n_features,
        *,
        double p=2.0,
        weights=None,
        size_t function=0,
        size_t data=0,
        bint monotone=False,
        block=None,
        owner=None,
        name=None,
        params=None,
    ):
        self.kind = kind
        self.name = kind if name is None else name
        self.params = {} if params is None else params
        self.monotone = monotone
        self.block = block
        self.owner = owner
        self.distance.kind, self.distance.norm = KINDS_AND_NORMS[kind]
        if kind == "minkowski":
            # In one column, every p gives the gap itself.
            is_gap = n_features == 1 and weights is None
            self.distance.norm = NORM_OF_P.get(p, ABSOLUTES if is_gap else POWERS)
        self.distance.p = p if kind == "minkowski" else 1 if kind == "hamming" else 2
        self.distance.n_features = n_features
        self.distance.point_width = 3 if kind == "haversine" else n_features
        self.distance.on_sphere = kind in ("cosine", "haversine")
        self.distance.allows_nan = kind == "block" or (kind == "compiled" and not monotone)
        # Angles past two turns are degrees, whose haversine is silently meaningless.
        self.distance.highest_value = 4 * M_PI if kind == "haversine" else DBL_MAX
        self.distance.lowest_value = 0 if kind == "precomputed" else -self.distance.highest_value
        self.distance.function = <PairFunction>function
        self.distance.data = <void*>block if kind == "block" else <void*>data
        self.distance.total_weight = n_features
        self.distance.least_safe_sum = 2.0**-900
        if weights is not None:
            self._weigh(np.array(weights, dtype=np.float64))

    def _weigh(self, weights):
        if self.distance.p == INFINITY:
            weights = (weights > 0).astype(np.float64)
        if self.distance.kind == HAMMING and weights.max() > 2.0**900:
            weights = np.ldexp(weights, -100)  # Only their ratios matter, and their sum must be finite.
        with np.errstate(over="ignore", under="ignore"):
            self.scales = np.where(weights > 0, np.minimum(weights ** (1 / self.distance.p), DBL_MAX), 0)
            self.distance.total_weight = weights.sum()
        self.weights = weights
        self.distance.weights = <const double*>cnp.PyArray_DATA(self.weights)
        self.distance.scales = <const double*>cnp.PyArray_DATA(self.scales)
        self.distance.least_safe_sum *= max(weights.max(), 1.0)

    @property
    def n_features(self):
        return self.distance.n_features

    @property
    def point_width(self):
        return self.distance.point_width

    @property
    def norm(self):
        """The norm that filters bound this distance by, or None."""
        return NORM_NAMES.get(self.distance.norm)

    @property
    def on_sphere(self):
        return self.distance.on_sphere

    @property
    def allows_nan(self):
        return self.distance.allows_nan

    @property
    def value_range(self):
        return self.distance.lowest_value, self.distance.highest_value
