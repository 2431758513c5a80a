"""A tree's arrays in a saved file, and the checks of all that a search follows in them."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cknn._search.distance.metric import Metric
from cknn._search.storage.aligned import LONGEST_OVERRUN
from cknn._search.storage.saved_arrays import (
    SavedArrays,
    are_between,
    are_finite,
    are_stored_rows,
    checked_order,
    is_in_place,
    require,
)
from cknn._search.tree.segment import CUT_BYTES, FAN_OUT, TreeSegment

# Raise it whenever layout.pxd changes, or the meaning of what it describes.
LAYOUT = 1
# Searches recurse this deep at most.
_GREATEST_HEIGHT = 256
_SLOTS = np.arange(FAN_OUT)
_CUT = np.dtype([("value", float), ("column", np.int32), ("edges", np.int32, 3), ("next", np.int32, 2)])
assert _CUT.itemsize == CUT_BYTES


def with_overrun(columns: np.ndarray) -> np.ndarray:
    """The columns, each with all the padding that follows it."""
    return as_strided(columns, (columns.strides[1] // columns.itemsize, columns.shape[1]))


def arrays(tree: TreeSegment) -> dict[str, Any]:
    """Unless its points are the images of its rows, they and their order are saved as the rows."""
    fields = {"leaf_size": tree.leaf_size, "nodes": tree.nodes, "cuts": tree.cuts}
    if tree.rows is not tree.columns:
        fields |= {"points": with_overrun(tree.columns), "row_numbers": tree.row_numbers}
    return fields


def from_arrays(metric: Metric, rows: np.ndarray, order: Any, saved: SavedArrays) -> TreeSegment | None:
    require(metric.norm is not None or metric.monotone, "kind")
    require((order is None) == metric.is_mapped, "kind")
    points = rows
    if order is None:
        require(are_stored_rows(rows), "rows")
        points, order = saved.fields["points"], checked_order(saved.fields["row_numbers"], len(rows))
        require(
            is_in_place(points) and points.dtype == (np.float32 if metric.float32_points else rows.dtype),
            "points",
        )
    require(
        is_in_place(points) and points.dtype in (np.float32, np.float64) and points.flags.f_contiguous,
        "points",
    )
    require(
        points.shape[1:] == (metric.point_width,) and len(points) >= len(order) + LONGEST_OVERRUN, "points"
    )
    columns = as_strided(
        points, (len(order), points.shape[1]), (points.itemsize, len(points) * points.itemsize)
    )
    tree = TreeSegment(
        metric, columns, rows if metric.is_mapped else None, saved.number("leaf_size", 1, len(order)), False
    )
    return tree if are_finite(points) and use_nodes(tree, order, saved) else None


def use_nodes(tree: TreeSegment, order: np.ndarray | None, saved: SavedArrays) -> bool:
    """False if a box is not finite: a walk needs a bound for every child."""
    nodes = saved.array("nodes", np.uint8, None, tree.node_bytes)
    cuts = saved.array("cuts", np.uint8, None, CUT_BYTES)
    require(len(nodes) and len(cuts), "nodes")
    _check_nodes(nodes[:, : 16 * FAN_OUT].view(np.int32).reshape(-1, 4, FAN_OUT), len(tree))
    _check_cuts(cuts.view(_CUT)[:, 0], *tree.columns.shape)
    tree.use_arrays(order, nodes, cuts)
    return are_finite(nodes[:, 16 * FAN_OUT :].view(tree.columns.dtype))


def _check_nodes(nodes: np.ndarray, n_rows: int) -> None:
    """Each node's children share out its range, so a walk meets no row twice and none out of range."""
    starts, counts, links = (nodes[:, field].astype(np.int64) for field in range(3))
    n_children, heights = nodes[:, 3, 0], nodes[:, 3, 1]
    require(are_between(n_children, 1, FAN_OUT) and are_between(heights, 1, _GREATEST_HEIGHT), "nodes")
    is_child = n_children[:, np.newaxis] > _SLOTS
    numbers, stops = np.arange(len(nodes)), starts + counts
    require(np.where(is_child, counts > 0, (starts | counts | links) == 0).all(), "nodes")
    require(((starts[:, 1:] == stops[:, :-1]) | ~is_child[:, 1:]).all(), "nodes")
    firsts, lasts = starts[:, 0], stops[numbers, n_children - 1]
    require(firsts[-1] == 0 and lasts[-1] == n_rows, "nodes")
    parents, slots = np.nonzero(links > 0)
    children = parents - links[parents, slots]
    require(are_between(children, 0, len(nodes)), "links")
    require((heights[children] < heights[parents]).all(), "links")
    require(
        ((firsts[children] == starts[parents, slots]) & (lasts[children] == stops[parents, slots])).all(),
        "links",
    )


def _check_cuts(cuts: np.ndarray, n_rows: int, width: int) -> None:
    edges, steps = cuts["edges"], cuts["next"]
    require(are_between(cuts["column"], 0, width - 1) and are_between(edges, 0, n_rows), "cuts")
    require((edges[:, :-1] <= edges[:, 1:]).all() and steps.min() >= 0, "cuts")
    require((steps < np.arange(len(cuts), 0, -1)[:, np.newaxis]).all(), "cuts")
