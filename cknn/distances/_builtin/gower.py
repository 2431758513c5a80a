"""The weighted mean, over the columns that both rows have, of gaps in ranges and of mismatched categories."""

from functools import partial

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn.distances._calibration import LARGEST_SCALE, known_sample, middle_of, placement
from cknn.distances._record import Arguments, Record


def _calibrate(ranges: np.ndarray, table: Table) -> np.ndarray:
    """Codes stay as they are. Too small a scale only lowers the bounds."""
    is_measured = ranges > 0
    scales = 1 / np.where(is_measured, np.maximum(ranges, 1 / LARGEST_SCALE), 1)
    return placement(middle_of(known_sample(table)) * is_measured, scales)


def _make(given: Arguments) -> Metric:
    weights = given.feature_weights()
    weights = np.ones(given.n_features) if weights is None else weights
    ranges = given.schema.ranges(given.params.get("ranges"), given.names)
    categorical = np.flatnonzero(np.isnan(ranges)).tolist()
    # Only the weights' ratios matter, and a power of two rounds none.
    parameters = np.array([np.ldexp(weights, 1 - np.frexp(weights.max())[1]), np.nan_to_num(ranges)])
    return Metric(
        given.name,
        given.n_features,
        given.params | {"categorical": categorical, "ranges": ranges},
        formula=("_formulas.fractions_simd", "gower"),
        lane_bits=32,
        allows_nan=True,
        parameters=parameters,
        calibrate=partial(_calibrate, parameters[1]),
    )


RECORDS = (Record(("gower",), _make, ("w", "categorical", "ranges"), allows_nan=True, has_schema=True),)
