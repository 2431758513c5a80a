"""The areas under ROC and precision-recall curves, for two classes, for more, or for multi-label targets."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import listed, quoted
from cknn._inputs.options import check_number, check_option
from cknn._inputs.vectors import as_float64, as_reals, as_weights, check_finite
from cknn.exceptions import warn
from cknn.metrics._checks import (
    Averaged,
    check_total_weight,
    column_names,
    locate_pos_label,
    matched_by_name,
    refuse_empty,
    refuse_lengths,
    warn_undefined,
)
from cknn.metrics._labels.indicators import as_booleans, is_multilabel
from cknn.metrics._ranked.curves import NO_POSITIVES
from cknn.metrics._ranked.inputs import ranking_of
from cknn.metrics._ranked.ranking import Ranking
from cknn.metrics._ranked.walk import average_precision, roc_area
from cknn.metrics._truth import TrueLabels, zero_one_rows

_AVERAGES = (None, "micro", "macro", "weighted", "samples")
_SUM_TOLERANCE = 1e-5 + 1e-8  # np.allclose's, by which scikit-learn checks that probabilities sum to 1


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under a curve of straight pieces.

    Parameters
    ----------
    x : array-like of shape (n_points,)
        Two or more positions, which never fall or never rise.
    y : array-like of shape (n_points,)
        The height at each.

    Examples
    --------
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    across, up = (as_float64(as_reals(values, name)) for name, values in (("x", x), ("y", y)))
    if len(across) != len(up):
        refuse_lengths(("x", "y"), len(across), len(up))
    if len(across) < 2 or across.size != len(across) or up.size != len(up):
        raise ValueError(f"auc needs two columns of 2 or more points, got {across.shape}, {up.shape}.")
    widths, up = np.diff(across.ravel()), up.ravel()
    is_falling = (widths < 0).any()
    if is_falling and (widths > 0).any():
        raise ValueError("x is neither increasing nor decreasing: sort the points by x first.")
    widths *= up[1:] + up[:-1]
    return float(widths.sum()) / (-2 if is_falling else 2)


def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    pos_label: Any = 1,
    sample_weight: ArrayLike | None = None,
) -> Averaged:
    """The area under the precision-recall curve, as a sum of steps.

    Parameters
    ----------
    y_score : array-like of shape (n_rows,) or (n_rows, n_classes)
        Scores of the positive class, of each of more classes in sorted order, or of each label of a
        multi-label `y_true`.
    average : {"macro", "weighted", "micro", "samples", None}
        How to combine labels, or more than two classes, each set against the rest.

    Examples
    --------
    >>> average_precision_score([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.1])
    0.75
    """
    check_option("average", average, _AVERAGES)
    is_positive = zero_one_rows(y_true, pos_label)
    if is_positive is None:
        if is_multilabel(y_true):
            _check_pos_label_is_one(pos_label, "multilabel-indicator y_true")
            return _of_labels(_average_precision, y_true, y_score, average, sample_weight)
        truth = TrueLabels(y_true)
        if len(truth.classes) > 2:
            return _multiclass_average_precision(truth, y_score, average, pos_label, sample_weight)
        is_positive = truth.is_class(locate_pos_label(pos_label, truth.classes))
    return _average_precision(ranking_of(is_positive, y_score, sample_weight))


def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: str | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: ArrayLike | None = None,
) -> Averaged:
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    Parameters
    ----------
    y_score : array-like of shape (n_rows,) or (n_rows, n_classes)
        Scores of the greater of two classes, the probabilities of more classes in sorted order, or
        scores of each label of a multi-label `y_true`.
    average : {"macro", "weighted", "micro", "samples", None}
        How to combine labels, or more than two classes. "ovo" takes only the first two, and
        "samples" is for multi-label targets.
    max_fpr : float, optional
        Stop at this false positive rate, and rescale so that chance still scores 0.5. Not for multi-class.
    multi_class : {"raise", "ovr", "ovo"}
        With more than two classes, set each against the rest ("ovr") or against each other ("ovo").
    labels : array-like, optional
        The sorted classes of the columns of `y_score`, when `y_true` lacks some.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])
    0.75
    """
    check_option("average", average, _AVERAGES)
    check_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if max_fpr is not None:
        check_number("max_fpr", max_fpr, 0, 1)
        if max_fpr == 0:
            raise ValueError("Expected max_fpr in range (0, 1], got 0.")
    limit = 1.0 if max_fpr is None else float(max_fpr)
    scores = as_reals(y_score, "y_score")
    is_positive = zero_one_rows(y_true, None) if scores.ndim == 1 else None
    if is_positive is None:
        if is_multilabel(y_true):
            return _of_labels(partial(_roc_area, max_fpr=limit), y_true, y_score, average, sample_weight)
        truth = TrueLabels(y_true)
        if len(truth.classes) > 2 or (scores.ndim == 2 and scores.shape[1] > 2):
            if limit != 1:
                raise ValueError(
                    "Partial AUC computation not available in multiclass setting, 'max_fpr' must be set to "
                    f"`None`, received `max_fpr={max_fpr}` instead"
                )
            return _multiclass_roc_area(truth, y_score, average, sample_weight, multi_class, labels)
        is_positive = truth.is_class(len(truth.classes) - 1)
    return _roc_area(ranking_of(is_positive, scores, sample_weight), None, limit)


def _average_precision(ranking: Ranking, label: Any = None) -> float:
    if not ranking.positives:
        warn(NO_POSITIVES + _naming(label))
        return 0.0
    return average_precision(ranking)


def _roc_area(ranking: Ranking, label: Any = None, max_fpr: float = 1.0) -> float:
    if not (ranking.positives and ranking.negatives):
        lacking = "negative" if ranking.positives else "positive"
        warn_undefined(
            "Only one class is present in y_true. ROC AUC score is not defined in that case: "
            f"no row is {lacking}.{_naming(label)}"
        )
        return math.nan
    if max_fpr == 1:
        return roc_area(ranking)
    by_chance = max_fpr * max_fpr / 2
    return (1 + (roc_area(ranking, max_fpr) - by_chance) / (max_fpr - by_chance)) / 2


def _naming(label: Any) -> str:
    return "" if label is None else f" The positive class is {quoted(label)}."


def _check_pos_label_is_one(pos_label: Any, targets: str) -> None:
    if pos_label != 1:
        raise ValueError(f"Parameter pos_label is fixed to 1 for {targets}. Do not set pos_label.")


def _of_labels(area_of: Callable, y_true: Any, y_score: Any, average: str | None, sample_weight: Any) -> Any:
    is_true = as_booleans(y_true, "y_true")
    scores = as_reals(matched_by_name(y_score, column_names(y_true)), "y_score")
    if not len(is_true):
        refuse_empty(("y_true", "y_score"))
    if scores.shape != is_true.shape:
        raise ValueError(f"y_true and y_score need one shape, got {is_true.shape}, {scores.shape}.")
    check_finite(scores, "y_score")
    weights = as_weights(sample_weight, len(scores))
    if average != "samples":
        return _each_against_rest(area_of, np.arange(scores.shape[1]), is_true.T, scores, average, weights)
    weights = np.ones(len(scores)) if weights is None else weights
    check_total_weight(weights.sum())
    rows = np.flatnonzero(weights)
    return float(
        np.average([area_of(ranking_of(is_true[row], scores[row])) for row in rows], 0, weights[rows])
    )


def _multiclass_average_precision(
    truth: TrueLabels, y_score: Any, average: str | None, pos_label: Any, sample_weight: Any
) -> Any:
    _check_pos_label_is_one(pos_label, f"multiclass y_true, and the labels are {listed(truth.classes)}")
    scores = as_reals(matched_by_name(y_score, truth.classes.tolist()), "y_score")
    if scores.shape != (len(truth.numbers), len(truth.classes)):
        raise ValueError(
            "`y_score` needs to be of shape `(n_samples, n_classes)`, since `y_true` contains multiple "
            f"classes. Got `y_score.shape={scores.shape}` for {len(truth.numbers)} rows, and the labels are "
            f"{listed(truth.classes)}. If y_true lacks a class, give it as one-hot rows."
        )
    check_finite(scores, "y_score")
    codes, weights = truth.class_of_number.take(truth.numbers), as_weights(sample_weight, len(scores))
    if average != "samples":
        is_class = codes == np.arange(len(truth.classes))[:, None]
        return _each_against_rest(_average_precision, truth.classes, is_class, scores, average, weights)
    own_scores = np.take_along_axis(scores, codes[:, None], axis=1)
    if weights is not None:
        check_total_weight(weights.sum())
    return float(np.average(1 / (scores >= own_scores).sum(axis=1), weights=weights))


def _multiclass_roc_area(
    truth: TrueLabels, y_score: Any, average: str | None, sample_weight: Any, multi_class: str, labels: Any
) -> Any:
    if multi_class == "raise":
        raise ValueError(
            "multi_class must be in ('ovo', 'ovr') for more than two classes. "
            f"The labels are {listed(truth.classes)}."
        )
    averages = ("macro", "weighted", None) if multi_class == "ovo" else ("micro", "macro", "weighted", None)
    if average not in averages:
        raise ValueError(f"average must be one of {averages} for multiclass problems")
    if average is None and multi_class == "ovo":
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    scores, classes, columns = truth.match(y_score, labels, "y_score")
    codes = columns.take(truth.numbers)
    check_finite(scores, "y_score")
    rounding = 4 * float(np.finfo(scores.dtype).eps) if scores.dtype.kind == "f" else 0
    is_off = abs(as_float64(scores) @ np.ones(scores.shape[1]) - 1) > max(_SUM_TOLERANCE, rounding)
    if is_off.any():
        raise ValueError(
            "Target scores need to be probabilities for multiclass roc_auc, i.e. they should sum up to 1.0 "
            f"over classes, but row {is_off.argmax()} of y_score does not."
        )
    if multi_class == "ovr":
        is_class, weights = codes == np.arange(len(classes))[:, None], as_weights(sample_weight, len(codes))
        return _each_against_rest(_roc_area, classes, is_class, scores, average, weights)
    if sample_weight is not None:
        raise ValueError(
            "sample_weight is not supported for multiclass one-vs-one ROC AUC, "
            "'sample_weight' must be None in this case."
        )
    return _each_against_each(codes, scores, average)


def _each_against_rest(
    area_of: Callable,
    classes: np.ndarray,
    is_class: np.ndarray,
    scores: np.ndarray,
    average: Any,
    weights: Any,
) -> Any:
    """`is_class` has a line for each class, and `scores` a column."""
    if average == "micro":
        cell_weights = None if weights is None else weights.repeat(len(classes))
        return area_of(ranking_of(is_class.T.ravel(), scores.ravel(), cell_weights))
    areas, support = np.empty((2, len(classes)))
    for column, label in enumerate(classes):
        ranking = ranking_of(np.ascontiguousarray(is_class[column]), scores[:, column], weights)
        areas[column], support[column] = area_of(ranking, label), ranking.positives
    if average == "weighted":
        return float(np.where(support > 0, areas, 0) @ support / (support.sum() or 1))
    return areas if average is None else float(areas.mean())


def _each_against_each(codes: np.ndarray, scores: np.ndarray, average: str | None) -> float:
    columns_of = {column: scores[codes == column].T.copy() for column in np.flatnonzero(np.bincount(codes))}
    if len(columns_of) == 1:
        return _roc_area(ranking_of(codes == codes[0], scores[:, 0]))
    weighted_sum = total_weight = 0.0
    for positive, negative in itertools.permutations(columns_of, 2):
        own_scores = columns_of[positive][positive]
        pair_scores = np.concatenate((own_scores, columns_of[negative][positive]))
        is_positive = np.zeros(len(pair_scores), bool)
        is_positive[: len(own_scores)] = True
        weight = len(pair_scores) if average == "weighted" else 1
        weighted_sum += weight * _roc_area(ranking_of(is_positive, pair_scores))
        total_weight += weight
    return weighted_sum / total_weight
