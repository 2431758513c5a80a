"""Fit on the workers. The client sees only the partitions' lengths, the classes and their totals."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.mixed import MixedTable
from cknn._inputs.names import FeatureNames
from cknn._inputs.schema import Schema
from cknn._inputs.vectors import as_weights
from cknn._model.columns import check_length
from cknn._model.labels import add_to_totals, balanced_weights, check_weighted_classes, mapped_weights
from cknn._model.weights import check_some_weight
from cknn.distributed._evaluation import (
    check_shuffled_together,
    check_unchanged,
    checksum,
    without_losing_workers,
)
from cknn.distributed._partitions import bounds_of, cut, map_partitions, split
from cknn.distributed._placement import spread_evenly
from cknn.distributed._shards import Columns, Shard, index_partition

_EMPTY = "X is empty: 0 sample(s) while a minimum of 1 is required."


class Training(NamedTuple):
    """The shards and their columns, kept on the workers. Empty partitions are left out."""

    shards: list[Delayed]
    columns: list[Delayed]
    homes: list[list[str]]  # the worker that each shard was left on; none without a cluster
    bounds: list[int]
    n_eligible: int
    classes: np.ndarray
    class_weights: np.ndarray | None


class _Read(NamedTuple):
    """The partitions of X, y or the weights on the workers, and what each held when it was first read."""

    parts: list[Delayed]
    lengths: list[int]
    checksums: list[bytes]


def fit_shards(X: Any, y: Any, sample_weight: Any, settings: dict[str, Any], class_weight: Any) -> Training:
    given = {"X": X, "y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    parts = {name: split(collection, name) for name, collection in given.items()}
    check_shuffled_together(parts)
    read, part_classes = without_losing_workers(partial(_read, parts, settings))
    shards, lengths, shard_checksums = read["X"]
    labels, label_lengths = _guarded(read["y"], "y"), read["y"].lengths
    weights, weight_lengths = _guarded(read["sample_weight"], "sample_weight"), read["sample_weight"].lengths
    if not any(lengths):
        raise ValueError(_EMPTY)
    check_length("y", sum(label_lengths), sum(lengths))
    if sample_weight is not None:
        check_length("sample_weight", sum(weight_lengths), sum(lengths))
    shards = list(compress(shards, lengths))
    shard_checksums = list(compress(shard_checksums, lengths))
    lengths = [length for length in lengths if length]
    bounds = bounds_of(lengths)

    classes = _union(part_classes)
    check_weighted_classes(class_weight, classes)
    class_weights = mapped_weights(class_weight, classes) if isinstance(class_weight, Mapping) else None
    codes = cut([delayed(_recode)(part, classes) for part in labels], label_lengths, bounds)
    cut_weights = cut(weights, weight_lengths, bounds) if weights else [None] * len(shards)
    pieces = zip(bounds[:-1], shard_checksums, codes, cut_weights, strict=True)
    columns = list(dask.persist(*(delayed(_join_columns)(*piece, class_weights) for piece in pieces)))

    n_eligible = sum(dask.compute(*map(delayed(_count_eligible), columns)))
    check_some_weight(n_eligible)
    if class_weight == "balanced":
        class_weights = balanced_weights(_class_totals(columns, len(classes)))
    shards, homes = spread_evenly(shards, lengths)
    return Training(shards, columns, homes, bounds, n_eligible, classes, class_weights)


def learn_schema(X: Any, params: Any, names: FeatureNames) -> Schema:
    """One pass over X before any shard is built, so that all have the same ranges and categories."""
    parts = map_partitions(partial(_schema_of, params=params), split(X, "X"), "X")
    schemas = [schema for schema in without_losing_workers(partial(dask.compute, *parts)) if schema]
    if not schemas:
        raise ValueError(_EMPTY)
    return Schema.united(schemas, names)


def _schema_of(rows: Any, params: Any) -> Schema | None:
    return Schema.learn(MixedTable(rows), params)[0] if len(rows) else None


def _read(
    parts: dict[str, list[Delayed]], settings: dict[str, Any]
) -> tuple[dict[str, _Read], list[np.ndarray]]:
    """The shards, labels and weights, and each partition's classes."""
    readers: dict[str, Callable] = {
        "X": partial(index_partition, settings=settings),
        "y": _encode,
        "sample_weight": _read_weights,
    }
    # One graph for the three, so that a source that they share is read once.
    (kept,) = dask.persist(
        {name: map_partitions(reader, parts.get(name, []), name) for name, reader in readers.items()}
    )
    lengths, checksums, part_classes = dask.compute(
        {name: list(map(delayed(_length_of), kept[name])) for name in kept},
        {name: list(map(delayed(_checksum_of), kept[name])) for name in kept},
        [part[0] for part in kept["y"]],
    )
    return {name: _Read(kept[name], lengths[name], checksums[name]) for name in kept}, part_classes


def _guarded(read: _Read, name: str) -> list[Delayed]:
    """The partitions, behind a check that Dask runs again whenever it has to compute one again."""
    return [delayed(_unchanged)(*pair, name) for pair in zip(read.parts, read.checksums, strict=True)]


def _unchanged(part: Any, expected: bytes, name: str) -> Any:
    check_unchanged(name, _checksum_of(part), expected)
    return part


def _encode(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    return encode_labels(labels) if len(labels) else (np.empty(0), np.empty(0, np.int32))


def _read_weights(weights: Any) -> np.ndarray:
    return np.array(as_weights(weights, len(weights)) if len(weights) else [])


def _length_of(part: Shard | tuple | np.ndarray | None) -> int:
    if isinstance(part, Shard):
        return part.index.n_rows
    return 0 if part is None else len(part[1] if isinstance(part, tuple) else part)


def _checksum_of(part: Shard | tuple | np.ndarray | None) -> bytes:
    if isinstance(part, Shard):
        return part.checksum
    if isinstance(part, tuple):
        classes, codes = part
        return checksum([np.array([repr(classes.tolist())]), codes])
    return checksum([] if part is None else [part])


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
    first_row: int,
    shard_checksum: bytes,
    code_pieces: list,
    weight_pieces: list | None,
    class_weights: np.ndarray | None,
) -> Columns:
    codes = np.concatenate(code_pieces)
    weights = None if weight_pieces is None else np.concatenate(weight_pieces)
    weightless = np.zeros(len(codes), bool) if weights is None else weights == 0
    if class_weights is not None:
        weightless |= (class_weights == 0)[codes]
    return Columns(
        first_row, shard_checksum, codes, weights, weightless.view(np.uint8) if weightless.any() else None
    )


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
