"""Fit on the workers. The client sees only the partitions' lengths, the classes and their totals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.vectors import as_weights
from cknn.distributed.partitions import bounds_of, cut, map_partitions
from cknn.distributed.placement import spread_evenly
from cknn.distributed.shards import Columns, Shard, index_partition
from cknn.neighbors.training import (
    add_to_totals,
    balanced_weights,
    check_length,
    check_weighted_classes,
    mapped_weights,
)
from cknn.neighbors.voting import check_some_weight


class Training(NamedTuple):
    """The shards and their columns, kept on the workers. Empty partitions are left out."""

    shards: list[Delayed]
    columns: list[Delayed]
    homes: list[list[str]]  # the worker that each shard was left on; none without a cluster
    bounds: list[int]
    n_eligible: int
    classes: np.ndarray
    class_weights: np.ndarray | None


def fit_shards(X: Any, y: Any, sample_weight: Any, settings: dict[str, Any], class_weight: Any) -> Training:
    # One graph for the three, so that a source that they share is read once.
    shards, labels, weights = dask.persist(
        map_partitions(partial(index_partition, settings=settings), X, "X"),
        map_partitions(_encode, y, "y"),
        [] if sample_weight is None else map_partitions(_read_weights, sample_weight, "sample_weight"),
    )
    lengths, label_lengths, weight_lengths, part_classes = dask.compute(
        [delayed(_count_rows)(shard) for shard in shards],
        [delayed(len)(part[1]) for part in labels],
        [delayed(len)(part) for part in weights],
        [part[0] for part in labels],
    )
    if not any(lengths):
        raise ValueError("X is empty: 0 sample(s) while a minimum of 1 is required.")
    check_length("y", sum(label_lengths), sum(lengths))
    if sample_weight is not None:
        check_length("sample_weight", sum(weight_lengths), sum(lengths))
    shards = [shard for shard, length in zip(shards, lengths, strict=True) if length]
    lengths = [length for length in lengths if length]
    bounds = bounds_of(lengths)

    classes = _union(part_classes)
    check_weighted_classes(class_weight, classes)
    class_weights = mapped_weights(class_weight, classes) if isinstance(class_weight, Mapping) else None
    codes = cut([delayed(_recode)(part, classes) for part in labels], label_lengths, bounds)
    weights = cut(weights, weight_lengths, bounds) if weights else [None] * len(shards)
    pieces = zip(bounds[:-1], codes, weights, strict=True)
    columns = list(dask.persist(*(delayed(_join_columns)(*piece, class_weights) for piece in pieces)))

    n_eligible = sum(dask.compute(*map(delayed(_count_eligible), columns)))
    check_some_weight(n_eligible)
    if class_weight == "balanced":
        class_weights = balanced_weights(_class_totals(columns, len(classes)))
    shards, homes = spread_evenly(shards, lengths)
    return Training(shards, columns, homes, bounds, n_eligible, classes, class_weights)


def _encode(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    return encode_labels(labels) if len(labels) else (np.empty(0), np.empty(0, np.int32))


def _read_weights(weights: Any) -> np.ndarray:
    return np.array(as_weights(weights, len(weights)) if len(weights) else [])


def _count_rows(shard: Shard | None) -> int:
    return 0 if shard is None else shard.index.n_rows


def _union(part_classes: Sequence[np.ndarray]) -> np.ndarray:
    classes = part_classes[0]
    for number, found in enumerate(part_classes):
        classes, _, _ = merge_classes(classes, found, ("an earlier partition", f"partition {number} of y"))
    classes = classes.copy()
    classes.flags.writeable = False
    return classes


def _recode(labels: tuple[np.ndarray, np.ndarray], classes: np.ndarray) -> np.ndarray:
    own_classes, codes = labels
    return merge_classes(classes, own_classes)[2][codes]


def _join_columns(
    first_row: int, code_pieces: list, weight_pieces: list | None, class_weights: np.ndarray | None
) -> Columns:
    codes = np.concatenate(code_pieces)
    weights = None if weight_pieces is None else np.concatenate(weight_pieces)
    weightless = np.zeros(len(codes), bool) if weights is None else weights == 0
    if class_weights is not None:
        weightless |= (class_weights == 0)[codes]
    return Columns(first_row, codes, weights, weightless.view(np.uint8) if weightless.any() else None)


def _count_eligible(columns: Columns) -> int:
    return len(columns.codes) - (0 if columns.excluded is None else int(np.count_nonzero(columns.excluded)))


def _class_totals(columns: Sequence[Delayed], n_classes: int) -> np.ndarray:
    """Summed one shard after another, so that they round as one machine's do."""
    totals: Any = np.zeros(n_classes)
    for shard_columns in columns:
        totals = delayed(_totals_with_shard)(totals, shard_columns)
    return totals.compute()


def _totals_with_shard(totals: np.ndarray, columns: Columns) -> np.ndarray:
    totals = totals.copy()
    add_to_totals(totals, columns.codes, columns.weights)
    return totals
