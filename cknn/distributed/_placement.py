"""Give each worker its share of the shards, as a query takes as long as the busiest worker does."""

from __future__ import annotations

import math
from collections import Counter

from dask.delayed import Delayed, delayed
from distributed import futures_of, wait

from cknn._machine import usable_cores
from cknn.distributed._worker.shards import Shard

# A move rebuilds the index, so it must bring the load below this share of what it was.
WORTH_MOVING = 0.9
MOST_BYTES_A_BATCH = 128 << 20

Batch = tuple[list[str], list[int]]  # a worker, or none without a cluster; and the numbers of some shards


def spread_evenly(shards: list[Delayed], lengths: list[int]) -> tuple[list[Delayed], list[list[str]]]:
    """The shards, and the worker of each. Only those of overloaded workers move."""
    futures = futures_of(shards)
    if not futures:  # Dask's local schedulers have no workers.
        return shards, [[] for _ in shards]
    client = futures[0].client
    threads, holders = client.nthreads(), client.who_has(futures)
    homes = [[worker for worker in holders[shard.key] if worker in threads][:1] for shard in shards]
    rows: Counter[str] = Counter()
    for home, length in zip(homes, lengths, strict=True):
        rows.update(dict.fromkeys(home, length))
    shards = list(shards)
    for number, (home, length) in enumerate(zip(homes, lengths, strict=True)):
        if not home:  # Its worker was lost just now, and Dask is rebuilding it.
            continue
        load_after = {worker: (rows[worker] + length) / threads[worker] for worker in threads}
        idlest = min(load_after, key=load_after.__getitem__)
        if load_after[idlest] < WORTH_MOVING * rows[home[0]] / threads[home[0]]:
            rows.update({home[0]: -length, idlest: length})
            homes[number] = [idlest]
            moved = delayed(_arrive)(shards[number])
            shards[number] = client.persist(moved, workers=[idlest], allow_other_workers=True)
    wait(shards)
    return shards, homes


def in_batches(shards: list[Delayed], homes: list[list[str]], sizes: list[int]) -> list[Batch]:
    """Shards that one task searches in turn. A task costs as much as thousands of searches of a tree.

    Each worker has a batch for each thread, or more if one would hold too much in memory at once.
    """
    futures = futures_of(shards)
    threads = futures[0].client.nthreads() if futures else {}
    batches: list[Batch] = []
    for home in map(list, dict.fromkeys(map(tuple, homes))):
        numbers = [number for number, own in enumerate(homes) if own == home]
        n_threads = threads.get(home[0], 1) if home else usable_cores()
        n_rounds = math.ceil(sum(sizes[number] for number in numbers) / (n_threads * MOST_BYTES_A_BATCH))
        members: list[list[int]] = [[] for _ in range(min(n_threads * n_rounds, len(numbers)))]
        for number in numbers:
            min(members, key=lambda held: sum(sizes[each] for each in held)).append(number)
        batches += [(home, held) for held in members]
    return batches


def _arrive(shard: Shard) -> Shard:
    return shard
