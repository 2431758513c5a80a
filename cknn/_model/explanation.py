"""The voters behind each prediction, and the share of the vote that each has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._model.counting import Rebalancing
from cknn._model.filters import Filters, check_found, filter_keys, lines_by_key, some_lists
from cknn._model.model import Model
from cknn._search.collect import nearest_matrices, radius_graph
from cknn._search.query.lists import NeighbourLists
from cknn._search.query.request import Request
from cknn._vote.rules import weights_of

Found = tuple[
    np.ndarray, np.ndarray, np.ndarray, np.ndarray | None
]  # distances, rows, offsets, a function's weights


def nearest_voters(model: Model, table: Any, request: Request, weights: Any, ties: Callable | None) -> Found:
    """If ties are included, `ties` makes the request for all within some radii."""
    distances, rows = nearest_matrices(model.index, table, request)
    check_found(rows, 1)
    lengths = np.count_nonzero(rows >= 0, axis=1)
    kernel = np.empty(rows.shape) if callable(weights) else None
    for lines in lines_by_key(lengths) if kernel is not None else ():
        width = lengths[lines[0]]
        kernel[lines, :width] = weights_of(weights, some_lists(NeighbourLists(distances, rows), lines), width)  # type: ignore[index]
    if ties is not None:
        last = distances[np.arange(len(rows)), lengths - 1]
        distances, rows, offsets = radius_graph(model.index, table, ties(last), True)  # type: ignore[assignment]
    else:
        distances, rows, offsets = distances[rows >= 0], rows[rows >= 0], np.append(0, lengths.cumsum())
    if kernel is not None:
        # The ties beyond the k-th have its weight.
        queries = np.arange(len(lengths)).repeat(np.diff(offsets))
        kernel = kernel[queries, np.minimum(np.arange(len(rows)) - offsets[queries], lengths[queries] - 1)]
    return distances, rows, offsets, kernel


def voters_within(model: Model, table: Any, request: Request, weights: Any) -> Found:
    distances, rows, offsets = radius_graph(model.index, table, request, True)
    assert distances is not None
    lists = NeighbourLists(distances, rows.astype(np.intp), offsets)
    return distances, lists.rows, offsets, weights_of(weights, lists, 0) if callable(weights) else None


def explanation(
    model: Model, found: Found, request: Request, weights: Any, filters: Filters | None
) -> dict[str, np.ndarray]:
    distances, rows, offsets, kernel = found
    columns, rows = model.columns, rows.astype(np.intp, copy=False)
    queries = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    factors, divisor = [np.ones(len(rows)) if kernel is None else kernel], None
    if isinstance(weights, str) and weights == "distance":
        first = distances[offsets[queries]]
        # Exact matches take the whole vote. Infinitely far rows share it only if none is nearer.
        is_level = (first == 0) | (distances == np.inf)
        factors, divisor = [np.where(is_level, distances == first, 1.0)], np.where(is_level, 1, distances)
    if columns.weights.values is not None:
        factors.append(columns.weights.values[rows])

    y = columns.of_rows(rows)
    outputs = columns.outputs(rows)
    class_weights = _class_weights(model, request, filters, queries, [codes for _, codes in outputs])
    shares = [
        _shares([*factors, *own], divisor, queries) for own in [[each] for each in class_weights] or [[]]
    ]
    return {
        "query": queries,
        "row": rows,
        "distance": distances,
        **_named("label" if outputs else "target", list(y.T) if y.ndim == 2 else [y]),
        **_named("share", shares),
    }


def _class_weights(
    model: Model, request: Request, filters: Filters | None, queries: np.ndarray, codes: list[np.ndarray]
) -> list[np.ndarray]:
    """Each voter's, for each output; or none."""
    if filters is None or not model.columns.is_balanced or not len(queries):
        return [weights[own] for weights, own in zip(model.columns.class_weights(), codes, strict=False)]
    rebalancing = Rebalancing(model.columns, model.index.states, request)
    found = [np.empty(len(queries)) for _ in codes]
    for lines in lines_by_key(filter_keys(request, queries)):
        for out, own, weights in zip(found, codes, rebalancing.class_weights(queries[lines[0]]), strict=True):
            out[lines] = weights[own[lines]]
    return found


def _shares(factors: list[np.ndarray], divisor: np.ndarray | None, queries: np.ndarray) -> np.ndarray:
    """Exponents are summed apart, as a product of the factors could leave the range of a float."""
    fractions, exponents = np.frexp(factors)
    votes, exponent = fractions.prod(axis=0), exponents.sum(axis=0)
    if divisor is not None:
        fraction, divisor_exponent = np.frexp(divisor)
        votes, exponent = votes / fraction, exponent - divisor_exponent
    largest = np.full(queries.max(initial=0) + 1, -(1 << 20))
    np.maximum.at(largest, queries[votes > 0], exponent[votes > 0])
    with np.errstate(under="ignore"):
        votes = np.ldexp(votes, (exponent - largest[queries]).astype(np.intc))
    totals = np.bincount(queries, votes)[queries]
    if not totals.all():
        raise ValueError(
            f"The `weights` function gave every neighbour of query {queries[totals.argmin()]} weight zero."
        )
    return votes / totals


def _named(name: str, columns: list[np.ndarray]) -> dict[str, np.ndarray]:
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}_{number}": column for number, column in enumerate(columns)}
