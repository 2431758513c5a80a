"""The built-in distances: a record for each. Their compiled formulas are in `_formulas`."""

from cknn.distances._builtin import (
    correlation,
    cosine,
    counts,
    fractions,
    gower,
    haversine,
    inner_product,
    mahalanobis,
    minkowski,
    precomputed,
)

_MODULES = (
    correlation,
    cosine,
    counts,
    fractions,
    gower,
    haversine,
    inner_product,
    mahalanobis,
    minkowski,
    precomputed,
)
RECORDS = {name: record for module in _MODULES for record in module.RECORDS for name in record.names}
