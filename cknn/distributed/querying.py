"""The graph that takes one block of queries to every shard, and the vote at its end."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from distributed import get_worker, worker_client

from cknn.distributed.partitions import reduce_in_groups
from cknn.distributed.shards import Page, Queries, aligned, merge, search
from cknn.distributed.training import Training
from cknn.neighbors.vote import Output, Vote
from cknn.neighbors.voters import Voters


def nearest(training: Training, queries: Delayed, k: int, note: str = "") -> Delayed:
    """The page of each query's k nearest rows among all the shards. `note` is added to an error."""
    pages = []
    for shard, columns, home in zip(training.shards, training.columns, training.homes, strict=True):
        # Dask does not know what rebuilding a copied index costs. Others may stand in for a lost worker.
        with dask.annotate(workers=home, allow_other_workers=True):
            pages.append(delayed(search)(shard, columns, queries, k, note))
    return reduce_in_groups(merge, pages)


def predicted(
    training: Training, queries: Delayed, k: int, note: str, output: Output, **rules: Any
) -> Delayed:
    """The votes of a block of queries. `rules` are the estimator's weights, tie_break and include_ties."""
    new_vote = partial(_new_vote, training.classes, training.class_weights, output, k, rules)
    page = nearest(training, queries, new_vote(0).depth, note)
    if not rules["include_ties"]:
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
        vote.count(tuple(map(aligned, page)), None, next_ties and partial(next_ties, queries))
    return vote.result()


def _next_ties(
    training: Training, queries: Queries, lines: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int
) -> Page:
    """Fetch more tied rows from within a vote: how many there are is unknown when the graph is built."""
    tied = Queries(
        queries.table[lines], None if queries.skip is None else queries.skip[lines], radius, after_row
    )
    page = nearest(training, delayed(tied, traverse=False), k)
    try:
        get_worker()
    except ValueError:  # One of Dask's local schedulers is running this task.
        return page.compute(scheduler="synchronous")
    with worker_client() as client:
        return tuple(map(aligned, client.compute(page).result()))
