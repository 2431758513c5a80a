"""The built-in distances: a record for each, and beside it any compiled formula."""

from cknn.distances._builtin import by_scipy, cosine, fractions, hamming, haversine, minkowski, precomputed

RECORDS = {
    name: record
    for module in (by_scipy, cosine, fractions, hamming, haversine, minkowski, precomputed)
    for record in module.RECORDS
    for name in record.names
}
