"""Score predictions where they are, so that only counts and moments reach the client."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._inputs.vectors import as_weights
from cknn._model.targets import read_targets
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
from cknn.metrics._regression import errors_of, r2_score, root_mean_squares


class _Moments(NamedTuple):
    """Of some rows: each target's mean, and the root mean squares of its deviations and its errors."""

    n_rows: int
    weight: float
    mean: np.ndarray
    spread: np.ndarray
    error: np.ndarray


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
    counted = _summarised(_count, partial(reduce, operator.add), y_true, y_pred, sample_weight)
    return ConfusionMatrix() if counted is None else counted


def r2(y_true: Any, y_pred: Any, sample_weight: Any) -> float:
    """As `r2_score`, from the moments of each partition."""
    moments = _summarised(_moments_of, _pooled, y_true, y_pred, sample_weight)
    if moments is None or not moments.weight:
        raise ValueError("There are no rows, or sample_weight is all zero, so there is nothing to score.")
    if moments.n_rows < 2:
        return r2_score(moments.mean[np.newaxis], moments.mean[np.newaxis])
    share = np.divide(moments.error, moments.spread, out=np.sign(moments.error), where=moments.spread > 0)
    return float(np.mean(1 - share**2))


def _summarised(summarise: Callable, combine: Callable, y_true: Any, y_pred: Any, sample_weight: Any) -> Any:
    """`summarise` each range of rows, and `combine` lists of the results. None if there are no rows."""
    given = {"y_true": y_true, "y_pred": y_pred}
    if sample_weight is not None:
        given["sample_weight"] = sample_weight
    parts = {name: split(column, name) for name, column in given.items()}
    check_shuffled_together(parts)
    lengths = [known_lengths(column) for column in given.values()]
    return without_losing_workers(partial(_summarise_all, summarise, combine, parts, lengths))


def _summarise_all(
    summarise: Callable, combine: Callable, given: dict[str, list[Delayed]], lengths: Any
) -> Any:
    columns = list(given.values())
    if None in lengths:
        # Kept on the workers, so that finding the lengths does not cost a second prediction.
        columns = dask.persist(*([delayed(_keep)(part) for part in parts] for parts in columns))
        lengths = dask.compute(*([delayed(len)(part) for part in parts] for parts in columns))
    totals = dict(zip(given, map(sum, lengths), strict=True))
    if len(set(totals.values())) > 1:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {totals}.")
    if not totals["y_true"]:
        return None
    # Cut at every column's boundaries, each range lies within one partition of each column.
    bounds = sorted({bound for column_lengths in lengths for bound in bounds_of(column_lengths)})
    ranges = zip(*(cut(*column, bounds) for column in zip(columns, lengths, strict=True)), strict=True)
    summaries = [
        delayed(call_with_note)(
            summarise, [piece for (piece,) in pieces], f"Rows are counted from row {start}."
        )
        for start, pieces in zip(bounds[:-1], ranges, strict=True)
    ]
    return reduce_in_groups(combine, summaries).compute()


def _keep(part: Any) -> Any:
    """The partition under a new key, so that a second attempt finds nothing of the first."""
    return part


def _count(columns: list) -> ConfusionMatrix:
    y_true, y_pred, *weights = columns
    return ConfusionMatrix().update(y_true, y_pred, sample_weight=weights[0] if weights else None)


def _moments_of(columns: list) -> _Moments:
    y_true, y_pred, *given = columns
    truth = read_targets(y_true, len(y_pred))
    errors = errors_of(truth, y_pred)
    weights = as_weights(given[0], len(truth)) if given else None
    return _about_mean(len(truth), weights, truth.reshape(errors.shape).astype(np.float64), 0.0, errors)


def _pooled(parts: list[_Moments]) -> _Moments:
    sizes, *rest = map(np.array, zip(*parts, strict=True))
    return _about_mean(int(sizes.sum()), *rest)


def _about_mean(n_rows: int, weights: Any, means: np.ndarray, spreads: Any, errors: np.ndarray) -> _Moments:
    weight = len(means) if weights is None else weights.sum()
    weights = weights if weight else None
    # Averaging the offsets from one row leaves a constant target with no spread at all.
    origin = means[0 if weights is None else weights.argmax()]
    mean = origin + np.average(means - origin, axis=0, weights=weights)
    spread = root_mean_squares(np.hypot(spreads, means - mean), weights)
    return _Moments(n_rows, weight, mean, spread, root_mean_squares(errors, weights))
