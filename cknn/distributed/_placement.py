"""Give each worker its share of the shards, as a query takes as long as the busiest worker does."""

from __future__ import annotations

from collections import Counter

from dask.delayed import Delayed, delayed
from distributed import futures_of, wait

from cknn.distributed._shards import Shard

# A move rebuilds the index, so it must bring the load below this share of what it was.
WORTH_MOVING = 0.9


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


def _arrive(shard: Shard) -> Shard:
    return shard
