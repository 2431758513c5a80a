"""A search that offers every row keeps its nearest set as a heap."""

import numpy as np
import oracle
import pytest
from searching import build, metric_of, nearest

from cknn._search.plain_scan.segment import PlainScanSegment

ORDERS = {
    "random": lambda values: values,
    "ascending": np.sort,
    "descending": lambda values: -np.sort(-values),
    "tied": lambda values: np.floor(3 * values),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("k", [1, 2, 3, 4, 7, 12, 13])
def test_the_least_are_kept_in_any_order_of_arrival(order, k):
    rng = np.random.default_rng(k)
    distances, excluded = ORDERS[order](rng.random((20, 600))), rng.random(600) < 0.5
    index = build(np.zeros((600, 600)), metric_of("precomputed", 600))
    assert isinstance(index.segments[0], PlainScanSegment)
    np.testing.assert_array_equal(nearest(index, distances, k), oracle.least(distances, k))
    np.testing.assert_array_equal(
        nearest(index, distances, k, excluded=excluded.view(np.uint8)),
        oracle.least(np.where(excluded, np.inf, distances), k),
    )


@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_heap_takes_over_the_pairs_of_earlier_segments(k):
    rows = np.random.default_rng(k).integers(0, 90, (610, 1)).astype(float)
    metric = metric_of(lambda a, b: abs(a[0] - b[0]), 1)
    index = build(rows[:450], metric).appended(rows[450:600])
    assert [type(segment) for segment in index.segments] == [PlainScanSegment] * 2
    np.testing.assert_array_equal(
        nearest(index, rows[600:], k), oracle.least(abs(rows[600:] - rows[:600].T), k)
    )
