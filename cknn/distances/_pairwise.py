"""The full matrix of distances between two tables."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cknn._float_mode import StandardFloats
from cknn._inputs.names import names_conflict
from cknn._inputs.rounding import check_rounding
from cknn._inputs.sparse import SparseRows
from cknn._inputs.tables import as_table
from cknn._search.plain_scan.pairwise import pairwise as measure_all
from cknn._threads import thread_count
from cknn.distances._resolve import ordered_params, record_of, resolve_metric
lazy from cknn._inputs.mixed import as_mixed_table
lazy from cknn._inputs.schema import Schema


def pairwise(
    X: Any, Y: Any = None, metric: Any = "euclidean", *, n_jobs: int | None = None, **params: Any
) -> np.ndarray:
    """The distance from each row of X to each row of Y, the same to the bit as a search reports.

    Parameters
    ----------
    X : array-like of shape (m, n_features)
        The rows to measure from.
    Y : array-like of shape (n, n_features), optional
        X by default. Under "gower" it gives the ranges, as training rows do.
    metric : str, callable, or the result of `vectorized` or `compiled`, default="euclidean"
        As for an estimator.
    n_jobs : int, optional
        The number of threads; by default, all the cores that this process may use.
    **params
        The metric's parameters, such as ``p`` and ``w``.

    Returns
    -------
    ndarray of shape (m, n)

    Examples
    --------
    >>> pairwise([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    has_schema = record_of(metric).has_schema
    read: Any = as_mixed_table if has_schema else as_table
    queries, query_names = read(X)
    rows, row_names = (queries, query_names) if Y is None else read(Y, "Y")
    n_features = queries.shape[1]
    names = query_names or row_names
    params = ordered_params(metric, params, names)
    resolve = partial(resolve_metric, metric, None if "p" in params else 2, params, n_features, names)
    if record_of(metric).is_precomputed:
        if isinstance(queries, SparseRows):
            raise ValueError("A sparse precomputed matrix is a graph, which lacks some of the distances.")
        if n_features != rows.shape[0]:
            raise ValueError(
                f"With metric 'precomputed', X needs {rows.shape[0]} columns, one for each row of "
                f"{'X' if Y is None else 'Y'}, but has {n_features}."
            )
        measure_all(queries, np.zeros((1, n_features)), resolve())  # Refuses NaN and negative entries.
        return np.maximum(queries[:], 0, dtype=np.float64)
    if rows.shape[1] != n_features:
        raise ValueError(f"X has {n_features} features, but Y has {rows.shape[1]}.")
    if query_names and row_names and names_conflict(query_names, row_names):
        name, other = next(pair for pair in zip(query_names, row_names, strict=True) if pair[0] != pair[1])
        raise ValueError(
            f"X and Y must have the same columns in order, but X has {name!r} where Y has {other!r}."
        )
    with StandardFloats():
        schema = None
        if has_schema:
            rows.names = row_names or names
            schema, rows = Schema.learn(rows, params)
            queries = rows if Y is None else schema.encode(queries)
        else:
            check_rounding(X if Y is None else Y, rows, names, None if Y is None else lambda: queries[:1])
        return measure_all(queries, rows, resolve(schema), thread_count(n_jobs))
