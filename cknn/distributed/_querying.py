"""The graph that takes one block of queries to the shards, and merges what they find.

Where boxes tell the shards apart, there are two rounds. Each query first visits its home shard. The k-th
distance found there rules out most of the others, and the second round visits the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._float_mode import StandardFloats
from cknn._search.query.lists import NeighbourLists
from cknn.distributed._partitions import reduce_in_groups
from cknn.distributed._training import Training
from cknn.distributed._worker.boxes import Boxes
from cknn.distributed._worker.pages import DISTANCE, Found, merged
from cknn.distributed._worker.shards import (
    Pairs,
    Queries,
    Stop,
    Visit,
    joined_pairs,
    search_nearest,
    search_within,
)

_Round = list[Visit]  # for each shard


class Block(NamedTuple):
    queries: Delayed
    length: float  # NaN if it is not known
    note: str  # added to an error, to place it


def nearest(training: Training, queries: Delayed, k: int, for_vote: bool, note: str = "") -> Delayed:
    """What is `Found` of each query's k nearest rows, in one piece. `note` is added to an error."""
    search = partial(search_nearest, k=k, for_vote=for_vote, note=note)
    boxes = training.boxes
    if boxes is None:
        return reduce_in_groups(merged, _visits(training, search, queries, None))
    first_round = delayed(partial(_go_home, boxes))(queries)
    at_home: list = _visits(training, partial(_search_at_home, boxes, search), queries, first_round)
    second_round = reduce_in_groups(_joined_rounds, [each[1] for each in at_home])
    further = _visits(training, search, queries, second_round)
    return reduce_in_groups(merged, [*(each[0] for each in at_home), *further])


def tied(training: Training, queries: Delayed, k: int) -> Delayed:
    """As `nearest` for a vote, where the queries have radii."""
    search = partial(search_nearest, k=k, for_vote=True, note="")
    return reduce_in_groups(merged, _visits(training, search, queries, _within_radii(training, queries)))


def within(training: Training, block: Block, radius: np.ndarray, with_distances: bool) -> Delayed:
    """Object arrays of the distances and the rows within the radius, or within each query's own."""
    queries = delayed(_with_radius)(block.queries, radius)
    search = partial(search_within, note=block.note)
    pairs = reduce_in_groups(
        joined_pairs, _visits(training, search, queries, _within_radii(training, queries))
    )
    return delayed(_by_query)(pairs, delayed(len)(queries), with_distances)


def _visits(
    training: Training, search: Callable, queries: Delayed, this_round: Delayed | None
) -> list[Delayed]:
    visits = []
    for home, numbers in training.batches:
        held = (each[number] for number in numbers for each in (training.shards, training.columns))
        # Dask does not know what rebuilding a copied index costs. Others may stand in for a lost worker.
        with dask.annotate(workers=home, allow_other_workers=True):
            visits.append(delayed(partial(_visit, search, numbers))(queries, this_round, *held))
    return visits


def _visit(
    search: Callable, numbers: list[int], queries: Queries, this_round: _Round | None, *held: Any
) -> Any:
    """`held` has each shard and then its columns. Dask takes milliseconds over an argument that is a list."""
    everyone = Visit(np.arange(len(queries)))
    visits = [everyone if this_round is None else this_round[number] for number in numbers]
    with StandardFloats():
        return search(list(map(Stop, numbers, held[::2], held[1::2], visits, strict=True)), queries)


def _go_home(boxes: Boxes, queries: Queries) -> _Round:
    with StandardFloats():
        homes = boxes.homes(boxes.points(queries.table))
    return [Visit(np.flatnonzero(homes == shard)) for shard in range(len(boxes))]


def _search_at_home(
    boxes: Boxes, search: Callable, stops: list[Stop], queries: Queries
) -> tuple[Found, _Round]:
    """What these shards' own queries find, and where they must go next."""
    found = [piece for stop in stops for piece in search([stop], queries)]
    lines = np.concatenate([own for own, _ in found])
    limits = np.concatenate([page[:, -1, DISTANCE] for _, page in found])
    homes = np.repeat([stop.number for stop in stops], [len(own) for own, _ in found])
    reached = boxes.reached(boxes.points(queries.taken(lines).table), limits, homes)
    return found, [Visit(lines[places], limits[places]) for places in reached]


def _joined_rounds(rounds: Sequence[_Round]) -> _Round:
    joined = []
    for visits in zip(*rounds, strict=True):
        lines, limits = map(np.concatenate, zip(*visits, strict=True))
        order = lines.argsort(kind="stable")
        joined.append(Visit(lines[order], limits[order]))
    return joined


def _within_radii(training: Training, queries: Delayed) -> Delayed | None:
    return None if training.boxes is None else delayed(partial(_go_within, training.boxes))(queries)


def _go_within(boxes: Boxes, queries: Queries) -> _Round:
    """Each query visits its home even if that is too far, so that a bad value is always refused."""
    assert queries.radius is not None
    with StandardFloats():
        points = boxes.points(queries.table)
        homes = boxes.homes(points)
        reached = boxes.reached(points, queries.radius, homes)
    return [
        Visit(np.sort(np.append(lines, np.flatnonzero(homes == shard))))
        for shard, lines in enumerate(reached)
    ]


def _with_radius(queries: Queries, radius: np.ndarray) -> Queries:
    return replace(queries, radius=np.full(len(queries), radius))


def _by_query(pairs: Pairs, n_queries: int, with_distances: bool) -> tuple:
    lines, distances, rows = pairs
    with StandardFloats():
        order = np.lexsort((rows, distances, lines))
    offsets = np.concatenate(([0], np.bincount(lines, minlength=n_queries).cumsum()), dtype=np.intp)
    lists = NeighbourLists(distances[order], rows[order], offsets)
    found = np.empty(n_queries, object), np.empty(n_queries, object)
    lists.split_into(found[0], lists.distances)
    lists.split_into(found[1], lists.rows)
    return found if with_distances else found[1:]
