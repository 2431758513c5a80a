"""The index without an estimator around it."""

import numpy as np

from cknn._search.collect import nearest_matrices, radius_graph
from cknn._search.index import Index
from cknn._search.query.request import Request
from cknn._search.storage.store import Settings
from cknn.distances._resolve import resolve_metric


def metric_of(name, width, p=2, weights=None):
    """For the SIMD level that is current now."""
    return resolve_metric(name, p, None if weights is None else {"w": weights}, width)


def build(rows, metric, threads=1, **settings):
    return Index.build(rows, metric, Settings(**settings), threads)


def nearest(index, queries, k, threads=1, **request):
    return nearest_matrices(index, queries, Request(k, n_jobs=threads, **request))


def within(index, queries, radius, threads=1, with_distances=True):
    """Distances, rows and offsets."""
    request = Request(None, n_jobs=threads, radius=np.array(radius, float))
    return radius_graph(index, queries, request, with_distances)


def work_per_query(index, queries, k=5):
    return index.search_chunk(queries, Request(k), lambda lists: None) / len(queries)
