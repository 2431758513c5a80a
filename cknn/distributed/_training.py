"""Fit on the workers. The client sees only the partitions' lengths and boxes, and the classes' totals."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, cast

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.mixed import MixedTable
from cknn._inputs.names import FeatureNames
from cknn._inputs.schema import Schema
from cknn._inputs.sparse import is_sparse
from cknn._inputs.tables import has_no_rows
from cknn._inputs.vectors import as_weights
from cknn._model.columns import check_length
from cknn._model.labels import add_to_totals, balanced_weights, check_weighted_classes, mapped_weights
from cknn._model.targets import read_targets
from cknn._model.weights import check_some_weight
from cknn._search.distance.metric import Metric
from cknn.distributed._evaluation import (
    Checksum,
    check_shuffled_together,
    check_unchanged,
    without_losing_workers,
)
from cknn.distributed._partitions import bounds_of, cut, map_partitions, split
from cknn.distributed._placement import Batch, in_batches, spread_evenly
from cknn.distributed._worker.boxes import Boxes
from cknn.distributed._worker.shards import Columns, Shard, Summary, index_partition

_EMPTY = "X is empty: 0 sample(s) while a minimum of 1 is required."


class Values(NamedTuple):
    """What the rows vote with: a class, or else targets of this shape, and perhaps a weight."""

    has_weights: bool = False
    classes: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    target_shape: tuple[int, ...] = ()


class Training(NamedTuple):
    """The shards and their columns, kept on the workers. Empty partitions are left out."""

    shards: list[Delayed]
    columns: list[Delayed]
    batches: list[Batch]
    bounds: list[int]
    n_bytes: int  # an upper estimate
    boxes: Boxes | None  # None if every query visits every shard
    n_eligible: int
    values: Values


class _Read(NamedTuple):
    """The partitions of X, y or the weights on the workers, and what each held when it was first read."""

    parts: list[Delayed]
    lengths: list[int]
    checksums: list[bytes]
    summaries: list  # a shard's Summary, the classes of labels, or the shape of one row's numbers


def fit_shards(
    given: dict[str, Any], settings: dict[str, Any], make_metric: Callable[[], Metric], has_classes: bool
) -> Training:
    """`given` has X and, for a vote, y and any sample_weight."""
    parts = {name: split(collection, name) for name, collection in given.items()}
    check_shuffled_together(parts)
    readers: dict[str, Callable] = {
        "X": partial(index_partition, settings=settings),
        "y": _encode if has_classes else _read_targets,
        "sample_weight": _read_weights,
    }
    read = without_losing_workers(partial(_read, parts, readers))
    if not any(read["X"].lengths):
        raise ValueError(_EMPTY)
    for name, column in read.items():
        check_length(name, sum(column.lengths), sum(read["X"].lengths))
    fields: list[Any] = [list(compress(each, read["X"].lengths)) for each in read["X"]]
    kept = _Read(*fields)
    bounds = bounds_of(kept.lengths)
    class_weight = settings.get("class_weight")
    values = _values_of(read, has_classes, class_weight)

    pieces: dict[str, list] = {name: [None] * len(kept.parts) for name in ("y", "sample_weight")}
    for name in pieces.keys() & read.keys():
        guarded = _guarded(read[name], name)
        if name == "y" and has_classes:
            guarded = [delayed(_recode)(part, values.classes) for part in guarded]
        pieces[name] = cut(guarded, read[name].lengths, bounds)
    arguments = zip(bounds[:-1], kept.checksums, *pieces.values(), strict=True)
    columns = list(dask.persist(*(delayed(_join_columns)(*each, values.class_weights) for each in arguments)))

    n_eligible = bounds[-1] - sum(dask.compute(*map(delayed(_count_excluded), columns)))
    check_some_weight(n_eligible)
    if class_weight == "balanced":
        assert values.classes is not None
        values = values._replace(class_weights=balanced_weights(_class_totals(columns, len(values.classes))))
    shards, homes = spread_evenly(kept.parts, kept.lengths)
    sizes = [summary.n_bytes for summary in kept.summaries]
    boxes = _boxes_of(kept.summaries, make_metric)
    return Training(
        shards, columns, in_batches(shards, homes, sizes), bounds, sum(sizes), boxes, n_eligible, values
    )


def learn_schema(X: Any, params: Any, names: FeatureNames) -> Schema:
    """One pass over X before any shard is built, so that all have the same ranges and categories."""
    parts = map_partitions(partial(_schema_of, params=params), split(X, "X"), "X")
    schemas = [schema for schema in without_losing_workers(partial(dask.compute, *parts)) if schema]
    if not schemas:
        raise ValueError(_EMPTY)
    return Schema.united(schemas, names)


def _schema_of(rows: Any, params: Any) -> Schema | None:
    return None if has_no_rows(rows) else Schema.learn(MixedTable(rows), params)[0]


def _read(parts: dict[str, list[Delayed]], readers: dict[str, Callable]) -> dict[str, _Read]:
    # One graph for them all, so that a source that they share is read once.
    (kept,) = dask.persist({name: map_partitions(readers[name], own, name) for name, own in parts.items()})
    (found,) = dask.compute({name: list(map(delayed(_describe), own)) for name, own in kept.items()})
    return {name: _Read(kept[name], *map(list, zip(*found[name], strict=True))) for name in kept}


def _values_of(read: dict[str, _Read], has_classes: bool, class_weight: Any) -> Values:
    values = Values(has_weights="sample_weight" in read)
    if has_classes:
        classes = _union(read["y"].summaries)
        check_weighted_classes(class_weight, classes)
        class_weights = mapped_weights(class_weight, classes) if isinstance(class_weight, Mapping) else None
        return values._replace(classes=classes, class_weights=class_weights)
    if "y" not in read:
        return values
    shapes = set(compress(read["y"].summaries, read["y"].lengths))
    if len(shapes) > 1:
        raise ValueError(
            f"The partitions of y differ in their targets, which have the shapes {sorted(shapes)}."
        )
    return values._replace(target_shape=shapes.pop())


def _boxes_of(summaries: list[Summary], make_metric: Callable[[], Metric]) -> Boxes | None:
    each = [summary.box for summary in summaries if summary.box is not None]
    if len(each) < len(summaries):
        return None
    boxes = Boxes(each, make_metric)
    return boxes if boxes.is_worthwhile else None


def _guarded(read: _Read, name: str) -> list[Delayed]:
    """The partitions, behind a check that Dask runs again whenever it has to compute one again."""
    return [delayed(_unchanged)(*pair, name) for pair in zip(read.parts, read.checksums, strict=True)]


def _unchanged(part: Any, expected: bytes, name: str) -> Any:
    check_unchanged(name, _describe(part)[1], expected)
    return part


def _encode(labels: Any) -> tuple[np.ndarray, np.ndarray]:
    if is_sparse(labels) or getattr(labels, "shape", ())[1:] > (1,):
        raise ValueError(
            f"On Dask, y must be a dense column with one label a row, but has shape {labels.shape}."
        )
    return encode_labels(labels) if len(labels) else (np.empty(0), np.empty(0, np.int32))


def _read_targets(targets: Any) -> np.ndarray:
    return np.empty(0) if has_no_rows(targets) else np.array(read_targets(targets, len(targets)), np.float64)


def _read_weights(weights: Any) -> np.ndarray:
    return np.array(as_weights(weights, len(weights)) if len(weights) else [])


def _describe(part: Shard | tuple | np.ndarray | None) -> tuple[int, bytes, Any]:
    """A partition's entries in a `_Read`."""
    if isinstance(part, Shard):
        return part.index.n_rows, part.checksum, part.summary
    if isinstance(part, tuple):
        classes, codes = part
        return len(codes), Checksum(np.array([repr(classes.tolist())]), codes).value(), classes
    return (0, b"", None) if part is None else (len(part), Checksum(part).value(), part.shape[1:])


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
    value_pieces: list | None,
    weight_pieces: list | None,
    class_weights: np.ndarray | None,
) -> Columns:
    values, weights = (
        None if each is None else np.concatenate(each) for each in (value_pieces, weight_pieces)
    )
    weightless: Any = np.False_ if weights is None else weights == 0
    if class_weights is not None:
        weightless = weightless | (class_weights == 0)[values]
    return Columns(
        first_row, shard_checksum, values, weights, weightless.view(np.uint8) if weightless.any() else None
    )


def _count_excluded(columns: Columns) -> int:
    return 0 if columns.excluded is None else int(np.count_nonzero(columns.excluded))


def _class_totals(columns: Sequence[Delayed], n_classes: int) -> np.ndarray:
    """Summed one shard after another, so that they round as one machine's do."""
    totals: Any = np.zeros(n_classes)
    for shard_columns in columns:
        totals = delayed(_totals_with_shard)(totals, shard_columns)
    return totals.compute()


def _totals_with_shard(totals: np.ndarray, columns: Columns) -> np.ndarray:
    totals = totals.copy()
    add_to_totals(totals, cast(np.ndarray, columns.values), columns.weights)
    return totals
