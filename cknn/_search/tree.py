"""Build a KD-tree segment, sharing its subtrees among threads."""

from itertools import accumulate

import numpy as np

from cknn._search.building import Builder
from cknn._search.memory import aligned, aligned_columns
from cknn._search.metric import Metric
from cknn._search.rows import points_of
from cknn._search.segments import FAN_OUT, TreeSegment
from cknn._search.tables import Table

# Queries take much the same time from 32 to 128, and larger leaves build faster.
LEAF_SIZE = 64
SMALLEST_LEAF_SIZE = 32
WIDEST_REPEATING = 12
# Below this a second thread costs more than it saves.
VALUES_PER_SUBTREE = 1 << 15
# On the sphere the tree holds a second copy of each row, so boxes must fit in the few bytes left.
WIDEST_SPHERE = 16


def suits_tree(metric: Metric, dtype: np.dtype) -> bool:
    if metric.on_sphere:
        # 32-bit integers may need float64, which leaves no room for a second copy.
        return metric.point_width <= WIDEST_SPHERE and dtype not in ("i4", "u4")
    return metric.norm is not None or metric.monotone


def build_tree(builder: Builder, table: Table, sample: np.ndarray, leaf_size: int | None) -> TreeSegment:
    metric = builder.metric
    n_rows, width = table.shape[0], metric.point_width
    types = builder.lossless_types(sample, np.float32)
    rows = None
    if metric.on_sphere:
        rows = builder.store(table, types, lambda dtype: aligned(table.shape, dtype))
        columns = aligned_columns(n_rows, width, rows.dtype if metric.kind == "haversine" else np.float32)

        def place(span: slice) -> None:
            columns[span] = points_of(builder.level, metric, rows[span])

        builder.run(place, builder.row_spans(table))
    else:
        columns = builder.store(table, types, lambda dtype: aligned_columns(n_rows, width, dtype))

    if leaf_size is None:
        # Whole numbers repeat, and smaller leaves more often hold one value, which is measured once.
        repeats = sample.dtype.kind != "f" or (sample[:4] == np.rint(sample[:4])).all()
        leaf_size = SMALLEST_LEAF_SIZE if repeats and width <= WIDEST_REPEATING else LEAF_SIZE
    leaf_size = max(leaf_size, SMALLEST_LEAF_SIZE)
    if columns.itemsize > max(table.dtype.itemsize, 4):
        # Wide integers already take twice their room as float64, which leaves little for boxes.
        leaf_size = max(leaf_size, 4 * width)
    return grow_tree(
        builder, TreeSegment(builder.level, metric, columns, rows, min(leaf_size, n_rows), False)
    )


def grow_tree(builder: Builder, tree: TreeSegment) -> TreeSegment:
    """Reorder the tree's columns into leaves, and give it its nodes."""
    numbers = aligned((len(tree),), f"i{tree.columns.itemsize}")

    def number(span: slice) -> None:
        numbers[span] = np.arange(span.start, span.stop, dtype=numbers.dtype)

    def grow(span: slice) -> np.ndarray:
        # Leaves average over two rows and nodes over eight children. Memory never written costs nothing.
        most_nodes = (span.stop - span.start) // 16 + 2
        nodes = np.empty((most_nodes, tree.node_bytes), np.uint8)
        return tree.grow(numbers, span.start, span.stop, nodes, builder.cancellation)

    builder.run(number, builder.row_spans(tree.columns))
    subtrees = builder.run(grow, _divide(builder, tree, numbers))
    roots = [end - 1 for end in accumulate(map(len, subtrees))] if len(subtrees) > 1 else []
    if roots:
        subtrees.append(np.zeros((1, tree.node_bytes), np.uint8))
    nodes = aligned((sum(map(len, subtrees)), tree.node_bytes), np.uint8)
    tree.crown(np.concatenate(subtrees, out=nodes), roots)
    return tree


def _divide(builder: Builder, tree: TreeSegment, numbers: np.ndarray) -> list[slice]:
    """Make the first few splits, so that threads have subtrees to share."""
    largest = max(len(tree) // 12, VALUES_PER_SUBTREE // tree.columns.shape[1], 2 * tree.leaf_size, 256)
    pieces = [slice(0, len(tree))]
    finished: list[slice] = []

    def split(span: slice) -> int:
        return tree.split(numbers, span.start, span.stop, builder.cancellation)

    while pieces and builder.threads > 1:
        pieces.sort(key=lambda span: span.start - span.stop)
        room = FAN_OUT - len(pieces) - len(finished)
        chosen = [span for span in pieces[:room] if span.stop - span.start > largest]
        if not chosen:
            break
        pieces = pieces[len(chosen) :]
        for span, middle in zip(chosen, builder.run(split, chosen), strict=True):
            if middle == span.start:
                finished.append(span)
            else:
                pieces += [slice(span.start, middle), slice(middle, span.stop)]
    return sorted(pieces + finished, key=lambda span: span.start)
