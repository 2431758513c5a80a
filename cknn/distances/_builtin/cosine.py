"""1 - a.b / (|a| |b|), which filters bound as the chord between unit vectors."""

from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record


def _make(given: Arguments) -> Metric:
    formula = ("_formulas.cosine_simd", "cosine")
    return Metric(
        given.name,
        given.n_features,
        formula=formula,
        norm="squares",
        point_error=1e-14,
        float32_points=True,
        takes_sparse=True,
        disjoint_distance=1,
    )


RECORDS = (Record(("cosine",), _make),)
