"""Keep the rows of X, y and the weights together, though Dask may order them differently on each evaluation.

A shuffle delivers rows as they happen to arrive, and a user's function may draw at random. So a source that
several collections share is computed once for all of them, and what is computed again is checked.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from dask._task_spec import Alias, Task, _execute_subgraph
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from distributed import Client

_MOST_ATTEMPTS = 3
# How Dask's frames name the tasks that deliver a shuffled partition.
_SHUFFLES = ("diskshuffle-", "simpleshuffle-", "taskshuffle-", "p2pshuffle-", "hashjoinp2p-")


def shareable(parts: Sequence[Delayed]) -> list[Delayed]:
    """An array's partitions with each step as a task of its own, which other collections can share.

    An array that is made from a frame arrives with a private copy of the frame's steps fused into it.
    """
    graph = parts[0].dask
    layers = {
        name: MaterializedLayer(dict(_unfused(layer)), layer.annotations)
        if isinstance(layer, MaterializedLayer)
        else layer
        for name, layer in graph.layers.items()
    }
    graph = HighLevelGraph(layers, graph.dependencies)
    return [Delayed(part.key, graph, layer=part.__dask_layers__()[0]) for part in parts]


def _unfused(tasks: Mapping) -> Iterator[tuple[Any, Any]]:
    for key, task in tasks.items():
        if isinstance(task, Task) and task.func is _execute_subgraph:
            steps, last_step, inputs = task.args[:3]
            if key not in steps and task.dependencies == set(inputs):
                yield from _unfused(steps)
                yield key, Alias(key, last_step)
                continue
        yield key, task


def check_shuffled_together(columns: Mapping[str, Sequence[Delayed]]) -> None:
    """Refuse collections that come out of different shuffles, as their rows are in unrelated orders."""
    (first, shuffles), *others = ((name, _shuffles_of(parts[0])) for name, parts in columns.items())
    for name, other_shuffles in others:
        if other_shuffles != shuffles:
            raise ValueError(
                f"The rows of {first} and {name} cannot be matched: they do not come out of the same shuffle "
                "(merge, set_index, sort_values and the like), and each shuffle orders rows in its own way. "
                "Pass columns of one Dask frame, not arrays made from them. Or call "
                f"frame = frame.persist() first, and take both {first} and {name} from that."
            )


def _shuffles_of(part: Delayed) -> set[str]:
    graph = part.dask  # In older versions of Dask, a frame's is a plain dict.
    layers = graph.layers.values() if isinstance(graph, HighLevelGraph) else [graph]
    names = {
        str(key[0])
        for layer in layers
        if isinstance(layer, MaterializedLayer | dict)
        for key, task in layer.items()
        # A persisted partition keeps its name, but is data or a future.
        if isinstance(key, tuple) and isinstance(task, Task | tuple)
    }
    return {name for name in names if name.startswith(_SHUFFLES)}


def without_losing_workers[Result](evaluate: Callable[[], Result]) -> Result:
    """Start again if a worker was lost, as Dask would mix what survived with what it computed anew."""
    client = getattr(get_scheduler(), "__self__", None)
    if not isinstance(client, Client):
        return evaluate()
    for _ in range(_MOST_ATTEMPTS):
        workers = set(client.nthreads())
        result = evaluate()
        if workers <= set(client.nthreads()):
            return result
        del result
    raise RuntimeError(
        f"Workers were lost during each of {_MOST_ATTEMPTS} attempts to read the data, so its columns may "
        "not match row for row. Try again on a steadier cluster, or with more memory for each worker."
    )


class Checksum:
    def __init__(self, *arrays: np.ndarray) -> None:
        self._digest = hashlib.sha256()
        self.add(*arrays)

    def add(self, *arrays: np.ndarray) -> None:
        for array in arrays:
            self._digest.update(np.ascontiguousarray(array).data)

    def value(self) -> bytes:
        return self._digest.digest()


def check_unchanged(name: str, found: bytes | None, expected: bytes) -> None:
    if found != expected:
        raise RuntimeError(
            f"A partition of {name} was lost with its worker, and came back with other rows or in another "
            "order, so rows and labels no longer match. Fit again. A model outlives a worker only if its "
            "data reads the same each time: write a shuffled or sampled frame to Parquet, and fit on that."
        )
