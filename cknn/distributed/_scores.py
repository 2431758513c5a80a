"""Count a confusion matrix where the labels are."""

from __future__ import annotations

import operator
from functools import partial, reduce
from typing import Any

import dask
from dask.delayed import Delayed, delayed

from cknn.distributed._evaluation import check_shuffled_together, without_losing_workers
from cknn.distributed._partitions import (
    bounds_of,
    call_with_note,
    cut,
    known_lengths,
    reduce_in_groups,
    split,
)
from cknn.metrics import ConfusionMatrix


def confusion(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> ConfusionMatrix:
    """The confusion matrix of two Dask arrays or series. Only counts reach the client.

    Rows are matched by position, so the collections may be partitioned differently. Columns of one
    frame, and predictions made from it, are read from one evaluation of that frame.

    Parameters
    ----------
    y_true, y_pred : Dask array or series of shape (n_rows,)
        The true labels and the predicted ones.
    sample_weight : Dask array or series of shape (n_rows,), optional
        A finite, non-negative weight for each row.

    Returns
    -------
    cknn.metrics.ConfusionMatrix

    Examples
    --------
    >>> import dask.array as da
    >>> confusion(da.from_array([0, 1, 1], chunks=2), da.from_array([0, 1, 0], chunks=1)).counts
    array([[1, 0],
           [1, 1]])
    """
    given = {"y_true": y_true, "y_pred": y_pred}
    if sample_weight is not None:
        given["sample_weight"] = sample_weight
    parts = {name: split(column, name) for name, column in given.items()}
    check_shuffled_together(parts)
    lengths = [known_lengths(column) for column in given.values()]
    return without_losing_workers(partial(_count_all, parts, lengths))


def _count_all(given: dict[str, list[Delayed]], lengths: Any) -> ConfusionMatrix:
    columns = list(given.values())
    if None in lengths:
        # Kept on the workers, so that finding the lengths does not cost a second prediction.
        columns = dask.persist(*([delayed(_keep)(part) for part in parts] for parts in columns))
        lengths = dask.compute(*([delayed(len)(part) for part in parts] for parts in columns))
    totals = dict(zip(given, map(sum, lengths), strict=True))
    if len(set(totals.values())) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {totals}.")
    if not totals["y_true"]:
        return ConfusionMatrix()
    # Cut at every column's boundaries, each range lies within one partition of each column.
    bounds = sorted({bound for column_lengths in lengths for bound in bounds_of(column_lengths)})
    ranges = zip(*(cut(*column, bounds) for column in zip(columns, lengths, strict=True)), strict=True)
    matrices = [
        delayed(call_with_note)(_count, [piece for (piece,) in pieces], f"Rows are counted from row {start}.")
        for start, pieces in zip(bounds[:-1], ranges, strict=True)
    ]
    return reduce_in_groups(partial(reduce, operator.add), matrices).compute()


def _keep(part: Any) -> Any:
    """The partition under a new key, so that a second attempt finds nothing of the first."""
    return part


def _count(columns: list) -> ConfusionMatrix:
    y_true, y_pred, *weights = columns
    return ConfusionMatrix().update(y_true, y_pred, sample_weight=weights[0] if weights else None)
