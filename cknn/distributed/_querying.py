"""The graph that takes one block of queries to every shard, and the vote at its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from distributed import get_worker, worker_client

from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters
from cknn.distributed._partitions import reduce_in_groups
from cknn.distributed._shards import Page, Queries, aligned, merge, search
from cknn.distributed._training import Training


class Block(NamedTuple):
    queries: Delayed
    length: float  # NaN if it is not known
    note: str  # added to an error, to place it


def nearest(training: Training, queries: Delayed, k: int, note: str = "") -> Delayed:
    """The page of each query's k nearest rows among all the shards. `note` is added to an error."""
    pages = []
    for shard, columns, home in zip(training.shards, training.columns, training.homes, strict=True):
        # Dask does not know what rebuilding a copied index costs. Others may stand in for a lost worker.
        with dask.annotate(workers=home, allow_other_workers=True):
            pages.append(delayed(search)(shard, columns, queries, k, note))
    return reduce_in_groups(merge, pages)


def predicted(
    training: Training, blocks: Sequence[Block], k: int, output: Output, **rules: Any
) -> list[Delayed]:
    """The votes of each block of queries. `rules` are the estimator's weights, tie_break and include_ties."""
    new_vote = partial(_new_vote, training.classes, training.class_weights, output, k, rules)
    pages = [nearest(training, block.queries, new_vote(0).depth, block.note) for block in blocks]
    queries = [block.queries for block in blocks]
    vote = partial(_vote, training, new_vote, rules["include_ties"])
    if not callable(rules["weights"]):
        return list(map(vote, pages, queries))
    # A weights function sees all the queries' distances in one call, as it does on one machine.
    votes = vote(delayed(_join_pages)(pages), delayed(_join_queries)(queries))
    parts = delayed(_split_like)(votes, pages)
    return [parts[number] for number in range(len(blocks))]


def _join_pages(pages: list[Page]) -> tuple:
    return tuple(map(_join, zip(*pages, strict=True)))


def _join_queries(blocks: list[Queries]) -> Queries:
    return Queries(_join([block.table for block in blocks]), _join([block.skip for block in blocks]))


def _join(arrays: Sequence) -> Any:
    if arrays[0] is None:
        return None
    return np.concatenate([array for array in arrays if len(array)] or arrays)


def _split_like(votes: np.ndarray, pages: list[Page]) -> list[np.ndarray]:
    return np.split(votes, np.cumsum([len(page[0]) for page in pages[:-1]], dtype=np.intp))


def _vote(
    training: Training, new_vote: Callable[[int], Vote], include_ties: bool, page: Delayed, queries: Delayed
) -> Delayed:
    if not include_ties:
        return delayed(_count)(new_vote, page)
    # Inside a partial the shards are hidden from Dask, which would otherwise bring them all to this task.
    return delayed(_count)(new_vote, page, partial(_next_ties, training), queries)


def _new_vote(
    classes: np.ndarray, class_weights: np.ndarray | None, output: Output, k: int, rules: dict, n_queries: int
) -> Vote:
    voters = Voters(classes=classes, class_weights=aligned(class_weights))
    return Vote(voters, output, n_queries, k, **rules)


def _count(
    new_vote: Callable[[int], Vote],
    page: Page,
    next_ties: Callable | None = None,
    queries: Queries | None = None,
) -> np.ndarray:
    vote = new_vote(len(page[0]))
    if len(page[0]):
        vote.count(_as_lists(page, next_ties and SimpleNamespace(further_ties=partial(next_ties, queries))))
    return vote.result()


def _as_lists(page: Page, source: Any = None) -> NeighbourLists:
    distances, rows, codes, weights = map(aligned, page)
    return NeighbourLists(
        distances,
        rows,
        source=source,
        voters=Voters(classes=np.empty(0), codes=codes, sample_weights=weights),
    )


def _next_ties(
    training: Training, queries: Queries, lines: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int
) -> NeighbourLists:
    """Fetch more tied rows from within a vote: how many there are is unknown when the graph is built."""
    tied = Queries(
        queries.table[lines], None if queries.skip is None else queries.skip[lines], radius, after_row
    )
    page = nearest(training, delayed(tied, traverse=False), k)
    try:
        get_worker()
    except ValueError:  # One of Dask's local schedulers is running this task.
        return _as_lists(page.compute(scheduler="synchronous"))
    with worker_client() as client:
        return _as_lists(client.compute(page).result())
