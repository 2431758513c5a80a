"""Rows and queries that strain a search or a filter's bound."""

import numpy as np


def _normal(rng, shape):
    return rng.normal(size=shape)


def _ties(rng, shape):
    return rng.integers(0, 3, shape).astype(float)


def _duplicates(rng, shape):
    return rng.normal(size=(7, shape[1]))[rng.integers(0, 7, shape[0])]


def _one_common_row(rng, shape):
    return np.where(rng.random((shape[0], 1)) < 0.5, 0, rng.normal(size=shape) * (rng.random(shape) < 0.3))


def _offset(rng, shape):
    return rng.normal(size=shape) + 10.0 ** rng.integers(2, 10, shape[1])


def _outliers(rng, shape):
    return rng.normal(size=shape) * np.where(rng.random(shape) < 0.01, 1e12, 1)


def _heavy_tails(rng, shape):
    return rng.standard_cauchy(shape)


def _column_scales(rng, shape):
    return rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape[1])


def _row_scales(rng, shape):
    return rng.normal(size=shape) * 10.0 ** rng.integers(-30, 30, (shape[0], 1))


def _clusters(rng, shape):
    centres = rng.normal(size=(6, shape[1]))
    return centres[rng.integers(0, 6, shape[0])] + rng.normal(size=shape) * 10.0 ** rng.integers(-7, 0)


def _low_rank(rng, shape):
    return rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + 0.05 * rng.normal(size=shape)


def _sparse(rng, shape):
    return (rng.random(shape) < 0.05) * rng.integers(1, 256, shape).astype(float)


def _sorted(rng, shape):
    return np.sort(rng.random(shape), axis=0)


def _equidistant(rng, shape):
    """Rows a hair's breadth from one sphere, around the last rows, which serve as queries."""
    rows = rng.normal(size=shape)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[-3:] *= 1e-6
    return rows


KINDS = {
    make.__name__.lstrip("_"): make
    for make in (
        _normal,
        _ties,
        _duplicates,
        _one_common_row,
        _offset,
        _outliers,
        _heavy_tails,
        _column_scales,
        _row_scales,
        _clusters,
        _low_rank,
        _sparse,
        _sorted,
        _equidistant,
    )
}


def rows_and_queries(kind, seed, n_rows, n_queries, width, dtype):
    """Queries like the rows, equal to rows, a hair from rows, and far outside them."""
    rng = np.random.default_rng(seed)
    values = KINDS[kind](rng, (n_rows + n_queries, width))
    rows, queries = values[:n_rows].astype(dtype), values[n_rows:]
    copied = rows[rng.integers(0, n_rows, n_queries)].astype(float)
    style = rng.integers(0, 8, (n_queries, 1))
    queries = np.select(
        [style == 0, style == 1, style == 2],
        [copied, copied * (1 + 1e-9), queries + 40 * np.abs(queries).mean()],
        queries,
    )
    return rows, queries
