"""Cut queries into blocks, and gather their answers: at once for a table, and lazily for a collection."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._inputs.schema import Schema
from cknn._inputs.sparse import SparseRows
from cknn._progress import progress_bar
from cknn._threads import spans
from cknn.distributed._partitions import KeepAlive, known_lengths, map_partitions, split
from cknn.distributed._querying import Block
from cknn.distributed._training import Training
from cknn.distributed._worker.shards import Queries, own_rows, read_queries

# A block is long enough to outweigh its tasks' overhead, and it and its candidates are some megabytes.
_MOST_QUERIES_A_BLOCK = 1 << 17
_MOST_CANDIDATES_A_BLOCK = 1 << 20
_MOST_BYTES_A_BLOCK = 16 << 20
# Queries held in memory travel inside the graph, so a long table is sent as several graphs.
_BYTES_A_GRAPH = 64 << 20

# Builds the graph for blocks of queries: for each block, a tuple of arrays.
Answer = Callable[[list[Block]], list[Delayed]]


def training_blocks(training: Training, k: int) -> Iterator[Block]:
    ranges = pairwise(training.bounds)
    size = _block_size(k, training.n_bytes / training.bounds[-1] / 2)
    for shard, columns, (first_row, end_row) in zip(training.shards, training.columns, ranges, strict=True):
        for span in spans(end_row - first_row, size):
            queries = delayed(own_rows)(shard, columns, span.start, span.stop)
            yield Block(queries, span.stop - span.start, _note(first_row + span.start))


def partition_blocks(X: Any, schema: Schema | None) -> Iterator[Block]:
    lengths = known_lengths(X)
    for number, queries in enumerate(
        map_partitions(partial(read_queries, schema=schema), split(X, "X"), "X")
    ):
        note = f"Queries are counted within partition {number} of X."
        yield Block(queries, lengths[number] if lengths else math.nan, note)


def _note(first_query: int) -> str:
    return f"Queries are counted from row {first_query} of X."


def _block_size(k: int, row_bytes: float) -> int:
    return max(
        1, int(min(_MOST_QUERIES_A_BLOCK, _MOST_CANDIDATES_A_BLOCK / k, _MOST_BYTES_A_BLOCK / row_bytes))
    )


def answer_lazily(
    blocks: Iterator[Block], answer: Answer, empties: list[np.ndarray], keep_alive: KeepAlive
) -> list[da.Array]:
    """One array for each of `empties`, which give the dtypes and widths."""
    held = [block._replace(queries=delayed(keep_alive)(block.queries)) for block in blocks]
    results: list = answer(held)
    return [
        da.concatenate(
            [
                da.from_delayed(result[number], (block.length, *empty.shape[1:]), meta=empty)
                for block, result in zip(held, results, strict=True)
            ]
        )
        for number, empty in enumerate(empties)
    ]


def answer_now(
    table: Any, k: int, answer: Answer, empties: list[np.ndarray], in_one_graph: bool, verbose: bool
) -> list:
    outputs = [np.empty((len(table), *empty.shape[1:]), empty.dtype) for empty in empties]
    row_bytes = (
        table.nbytes / len(table) if isinstance(table, SparseRows) else table.shape[1] * table.dtype.itemsize
    )
    all_spans = spans(len(table), _block_size(k, row_bytes))
    n_graphs = 1 if in_one_graph else math.ceil(len(table) * max(row_bytes, 8 * k) / _BYTES_A_GRAPH)
    # Dask advises scattering large data, but what is scattered is lost with its worker.
    unwarned = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
    with unwarned, progress_bar(verbose, len(table)) as progress:
        for chosen in spans(len(all_spans), math.ceil(len(all_spans) / n_graphs)):
            own_spans = all_spans[chosen]
            blocks = [
                Block(
                    delayed(Queries(table[span]), traverse=False), span.stop - span.start, _note(span.start)
                )
                for span in own_spans
            ]
            for span, results in zip(own_spans, dask.compute(*answer(blocks)), strict=True):
                for output, result in zip(outputs, results, strict=True):
                    output[span] = result
            if progress:
                progress(own_spans[-1].stop - own_spans[0].start)
    return outputs
