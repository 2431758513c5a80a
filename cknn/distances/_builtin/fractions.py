"""Canberra and Bray-Curtis, which set gaps against sizes, and the Euclidean distance over known columns."""

from functools import partial

import numpy as np

from cknn._search.distance.metric import Metric
from cknn._search.storage.table import Table
from cknn.distances._calibration import known_sample, middle_of, placement, unit_for
from cknn.distances._record import Arguments, Record


def _calibrate(is_centred: bool, table: Table) -> np.ndarray:
    sample = known_sample(table)
    centre = middle_of(sample) * is_centred
    return placement(centre, unit_for(0.5 * sample - 0.5 * centre))


def _make(given: Arguments, has_gaps: bool = False) -> Metric:
    return Metric(
        given.name,
        given.n_features,
        formula=("_formulas.fractions_simd", given.name),
        lane_bits=32,
        allows_nan=has_gaps,
        takes_sparse=not has_gaps,
        calibrate=partial(_calibrate, has_gaps),
    )


RECORDS = (
    Record(("braycurtis", "canberra"), _make),
    Record(("nan_euclidean",), partial(_make, has_gaps=True), allows_nan=True),
)
