"""The weighted share of columns that differ."""

import numpy as np

from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record


def _make(given: Arguments) -> Metric:
    weights = given.feature_weights()
    if weights is not None and weights.max() > 2.0**900:
        weights = np.ldexp(weights, -100)  # Only their ratios matter, and their sum must be finite.
    formula = ("_builtin.hamming_simd", "hamming")
    return Metric(
        given.name, given.n_features, given.params, formula=formula, norm="mismatches", p=1, weights=weights
    )


RECORDS = (Record(("hamming",), _make, ("w",)),)
