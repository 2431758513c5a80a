"""Distances that X holds already: a query has a column for each training row."""

from cknn._search.distance.exact import LOWEST_DISTANCE
from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record


def _make(given: Arguments) -> Metric:
    return Metric(
        given.name,
        given.n_features,
        formula=("_formulas.precomputed_simd", "precomputed"),
        reads_row_numbers=True,
        takes_sparse=True,
        lowest_value=LOWEST_DISTANCE,
        out_of_range=(
            "Negative values in data passed as precomputed distances: {name} contains {value} at {place}."
        ),
    )


RECORDS = (Record(("precomputed",), _make, is_precomputed=True),)
