"""Build a KD-tree segment, sharing its subtrees among threads."""

from itertools import accumulate

import numpy as np

from cknn._search.storage.aligned import aligned, aligned_columns
from cknn._search.storage.budget import leaves_room
from cknn._search.storage.reading import points_of
from cknn._search.storage.store import Builder
from cknn._search.storage.table import Table
from cknn._search.structure import Structure, Survey
from cknn._search.tree.cost import cost
from cknn._search.tree.segment import CUT_BYTES, FAN_OUT, TreeSegment

# Queries take much the same time from 32 to 128, and larger leaves build faster.
LEAF_SIZE = 64
SMALLEST_LEAF_SIZE = 32
WIDEST_REPEATING = 12
# Below this a second thread costs more than it saves.
VALUES_PER_SUBTREE = 1 << 16
# Under a map the tree holds each row and its point, so boxes must fit in the few bytes left.
WIDEST_MAPPED = 16
# Where the rows may take all the room, as 32-bit integers can, the points must fit there too.
WIDEST_MAPPED_WITHOUT_ROOM = 4


def _suits(survey: Survey) -> bool:
    metric, table = survey.metric, survey.table
    if metric.is_mapped:
        has_room = leaves_room(table, np.result_type(table.dtype, np.float32).itemsize)
        return metric.point_width <= (WIDEST_MAPPED if has_room else WIDEST_MAPPED_WITHOUT_ROOM)
    return metric.norm is not None or metric.monotone


def build_tree(builder: Builder, table: Table, sample: np.ndarray) -> TreeSegment:
    metric, leaf_size = builder.metric, builder.settings.leaf_size
    n_rows, width = table.shape[0], metric.point_width
    types = builder.lossless_types(sample, np.float32)
    rows = None
    if metric.is_mapped:
        rows = builder.store(table, types, lambda dtype: aligned(table.shape, dtype))
        columns = aligned_columns(n_rows, width, np.float32 if metric.float32_points else rows.dtype)

        def place(span: slice) -> None:
            columns[span] = points_of(metric, rows[span])

        builder.run(place, builder.row_spans(table))
    else:
        columns = builder.store(table, types, lambda dtype: aligned_columns(n_rows, width, dtype))

    if leaf_size is None:
        # Whole numbers repeat, and smaller leaves more often hold one value, which is measured once.
        repeats = sample.dtype.kind != "f" or (sample[:4] == np.rint(sample[:4])).all()
        leaf_size = SMALLEST_LEAF_SIZE if repeats and width <= WIDEST_REPEATING else LEAF_SIZE
    leaf_size = max(leaf_size, SMALLEST_LEAF_SIZE)
    if not leaves_room(table, columns.itemsize):
        leaf_size = max(leaf_size, 4 * width)
    return grow_tree(builder, TreeSegment(metric, columns, rows, min(leaf_size, n_rows), False))


def grow_tree(builder: Builder, tree: TreeSegment) -> TreeSegment:
    """Reorder the tree's columns into leaves, and give it its nodes."""
    numbers = aligned((len(tree),), f"i{tree.columns.itemsize}")

    def number(span: slice) -> None:
        numbers[span] = np.arange(span.start, span.stop, dtype=numbers.dtype)

    def grow(span: slice) -> tuple[np.ndarray, np.ndarray]:
        # Leaves average over two rows and nodes over eight children. Memory never written costs nothing.
        most_nodes = (span.stop - span.start) // 16 + 2
        nodes = np.empty((most_nodes, tree.node_bytes), np.uint8)
        cuts = np.empty((8 * most_nodes, CUT_BYTES), np.uint8)
        return tree.grow(numbers, span.start, span.stop, nodes, cuts, builder.cancellation)

    builder.run(number, builder.row_spans(tree.columns))
    pieces, cuts = _divide(builder, tree, numbers)
    subtrees = []
    for span, (nodes, own_cuts) in zip(pieces, builder.run(grow, pieces), strict=True):
        subtrees.append(nodes)
        cuts[span.start, -span.stop] = own_cuts
    roots = [end - 1 for end in accumulate(map(len, subtrees))] if len(subtrees) > 1 else []
    if roots:
        subtrees.append(np.zeros((1, tree.node_bytes), np.uint8))
    nodes = aligned((sum(map(len, subtrees)), tree.node_bytes), np.uint8)
    tree.set_root(
        np.concatenate(subtrees, out=nodes), np.concatenate([cuts[key] for key in sorted(cuts)]), roots
    )
    return tree


def _divide(builder: Builder, tree: TreeSegment, numbers: np.ndarray) -> tuple[list[slice], dict]:
    """Make the first few splits, so that threads have subtrees to share. The cuts' keys sort in preorder."""
    largest = max(len(tree) // 12, VALUES_PER_SUBTREE // tree.columns.shape[1], 2 * tree.leaf_size, 256)
    pieces = [slice(0, len(tree))]
    finished: list[slice] = []
    cuts = {}

    def split(span: slice) -> int:
        cut = cuts[span.start, -span.stop] = np.empty((1, CUT_BYTES), np.uint8)
        return tree.split(numbers, span.start, span.stop, cut, builder.cancellation)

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
    return sorted(pieces + finished, key=lambda span: span.start), cuts


TREE = Structure(
    "kd_tree", _suits, cost, lambda survey: build_tree(survey.builder, survey.table, survey.sample)
)
