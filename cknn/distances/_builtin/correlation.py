"""1 - Pearson's r, which filters bound as the chord between rows that are centred and of length 1."""

from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record


def _make(given: Arguments) -> Metric:
    formula = ("_formulas.cosine_simd", "correlation")
    return Metric(
        given.name, given.n_features, formula=formula, norm="squares", point_error=1e-14, float32_points=True
    )


RECORDS = (Record(("correlation",), _make),)
