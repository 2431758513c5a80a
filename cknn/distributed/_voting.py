"""The vote at the end of a block's search."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed
from distributed import get_worker, worker_client

from cknn._inputs.sparse import SparseRows
from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters
from cknn.distributed._querying import Block, nearest, tied
from cknn.distributed._training import Training, Values
from cknn.distributed._worker.pages import (
    FIRST_VALUE,
    Found,
    aligned,
    distances_of,
    page_of,
    rows_of,
    whole_numbers,
)
from cknn.distributed._worker.shards import Queries


class _Rules(NamedTuple):
    values: Values
    output: Output
    k: int
    options: dict[str, Any]  # the estimator's weights, tie_break and include_ties

    def new_vote(self, n_queries: int) -> Vote:
        values = self.values
        if values.classes is None:
            voters = Voters(targets=np.empty((0, *values.target_shape)))
        else:
            voters = Voters(classes=values.classes, class_weights=aligned(values.class_weights))
        return Vote(voters, self.output, n_queries, self.k, **self.options)


def predicted(
    training: Training, blocks: list[Block], k: int, output: Output, **options: Any
) -> list[Delayed]:
    """The votes of each block of queries, as a tuple of arrays."""
    rules = _Rules(training.values, output, k, options)
    found = [nearest(training, block.queries, rules.new_vote(0).depth, True, block.note) for block in blocks]
    queries = [block.queries for block in blocks]
    vote = partial(_vote, training, rules)
    if not callable(options["weights"]):
        return list(map(vote, found, queries, strict=True))
    # A weights function sees all the queries' distances in one call, as it does on one machine.
    parts = delayed(_split_like)(vote(delayed(_join_pages)(found), delayed(_join_queries)(queries)), found)
    return [parts[number] for number in range(len(blocks))]


def _join_pages(found: list[Found]) -> Found:
    page = np.concatenate(list(map(page_of, found)))
    return [(np.arange(len(page)), page)]


def _join_queries(blocks: list[Queries]) -> Queries:
    blocks = [block for block in blocks if len(block)] or blocks
    skips: list = [block.skip for block in blocks]
    skip = None if skips[0] is None else np.concatenate(skips)
    tables = [block.table for block in blocks]
    if not any(isinstance(table, SparseRows) for table in tables):
        return Queries(np.concatenate(tables), skip)
    tables = [table if isinstance(table, SparseRows) else SparseRows.from_dense(table) for table in tables]
    return Queries(SparseRows.stacked(tables), skip)


def _split_like(votes: tuple, found: list[Found]) -> list[tuple]:
    ends = np.cumsum([len(page_of(each)) for each in found[:-1]], dtype=np.intp)
    return list(zip(*(np.split(each, ends) for each in votes), strict=True))


def _vote(training: Training, rules: _Rules, found: Delayed, queries: Delayed) -> Delayed:
    if not rules.options["include_ties"]:
        return delayed(partial(_count, rules, None))(found)
    # Inside a partial the shards are hidden from Dask, which would otherwise bring them all to this task.
    return delayed(partial(_count, rules, partial(_next_ties, training)))(found, queries)


def _count(rules: _Rules, next_ties: Callable | None, found: Found, queries: Queries | None = None) -> tuple:
    page = page_of(found)
    vote = rules.new_vote(len(page))
    if len(page):
        source = next_ties and SimpleNamespace(further_ties=partial(next_ties, queries))
        vote.count(_as_lists(page, rules.values, source))
    return vote.result() if rules.output == Output.MEANS_AND_STDS else (vote.result(),)


def _as_lists(page: np.ndarray, values: Values, source: Any = None) -> NeighbourLists:
    end = page.shape[2] - values.has_weights
    weights = page[..., end].copy() if values.has_weights else None
    if values.classes is None:
        targets = page[..., FIRST_VALUE:end].copy().reshape(-1, *values.target_shape)
        voters = Voters(targets=targets, sample_weights=weights)
    else:
        codes = whole_numbers(page, FIRST_VALUE, np.int32, 0)
        voters = Voters(classes=np.empty(0), codes=codes, sample_weights=weights)
    return NeighbourLists(distances_of(page), rows_of(page), source=source, voters=voters)


def _next_ties(
    training: Training, queries: Queries, lines: np.ndarray, radius: np.ndarray, after_row: np.ndarray, k: int
) -> NeighbourLists:
    """Fetch more tied rows from within a vote: how many there are is unknown when the graph is built."""
    some = queries.taken(lines)
    found = tied(training, delayed(Queries(some.table, some.skip, radius, after_row), traverse=False), k)
    try:
        get_worker()
    except ValueError:  # One of Dask's local schedulers is running this task.
        return _as_lists(page_of(found.compute(scheduler="synchronous")), training.values)
    with worker_client() as client:
        return _as_lists(page_of(client.compute(found).result()), training.values)
