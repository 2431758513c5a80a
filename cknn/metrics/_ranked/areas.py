"""The areas under ROC and precision-recall curves, for two classes or more."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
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
    locate_labels,
    locate_pos_label,
    refuse_lengths,
    warn_undefined,
)
from cknn.metrics._ranked.curves import NO_POSITIVES
from cknn.metrics._ranked.inputs import NAMES, TrueLabels, ranking_of, zero_one_rows
from cknn.metrics._ranked.ranking import Ranking
from cknn.metrics._ranked.walk import average_precision, roc_area

_AVERAGES = (None, "micro", "macro", "weighted", "samples")
_SUM_TOLERANCE = 1e-5 + 1e-8  # np.allclose's, by which scikit-learn checks that probabilities sum to 1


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
        Scores of the positive class or, with more than two classes, of each class in sorted order.
    average : {"macro", "weighted", "micro", "samples", None}
        How to combine more than two classes, each set against the rest.

    Examples
    --------
    >>> average_precision_score([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.1])
    0.75
    """
    check_option("average", average, _AVERAGES)
    is_positive = zero_one_rows(y_true, pos_label)
    if is_positive is None:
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
        Scores of the greater of two classes, or the probabilities of more classes in sorted order.
    average : {"macro", "weighted", "micro", None}
        How to combine more than two classes. "ovo" takes only the first two.
    max_fpr : float, optional
        For two classes: stop at this false positive rate, and rescale so that chance still scores 0.5.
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
    scores = as_reals(y_score, "y_score")
    is_positive = zero_one_rows(y_true, None) if scores.ndim == 1 else None
    if is_positive is None:
        truth = TrueLabels(y_true)
        if len(truth.classes) > 2 or (scores.ndim == 2 and scores.shape[1] > 2):
            if max_fpr not in (None, 1):
                raise ValueError(
                    "Partial AUC computation not available in multiclass setting, 'max_fpr' must be set to "
                    f"`None`, received `max_fpr={max_fpr}` instead"
                )
            return _multiclass_roc_area(truth, scores, average, sample_weight, multi_class, labels)
        is_positive = truth.is_class(len(truth.classes) - 1)
    ranking = ranking_of(is_positive, scores, sample_weight)
    if max_fpr is None or max_fpr == 1:
        return _roc_area(ranking)
    limit = float(max_fpr)
    by_chance = limit * limit / 2
    return (1 + (_roc_area(ranking, None, limit) - by_chance) / (limit - by_chance)) / 2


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
    return roc_area(ranking, max_fpr)


def _naming(label: Any) -> str:
    return "" if label is None else f" The positive class is {quoted(label)}."


def _multiclass_average_precision(
    truth: TrueLabels, y_score: Any, average: str | None, pos_label: Any, sample_weight: Any
) -> Any:
    if pos_label != 1:
        raise ValueError(
            "Parameter pos_label is fixed to 1 for multiclass y_true. "
            f"Do not set pos_label or set pos_label to 1. The labels are {listed(truth.classes)}."
        )
    codes = truth.codes()
    scores = _score_table(y_score, len(codes), truth.classes)
    if scores.shape[1] != len(truth.classes):
        raise ValueError(_shape_message(scores, truth.classes))
    weights = as_weights(sample_weight, len(codes))
    if average != "samples":
        return _each_against_rest(_average_precision, truth.classes, codes, scores, average, weights)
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
    codes = truth.codes()
    scores = _score_table(y_score, len(codes), truth.classes)
    rounding = 4 * float(np.finfo(scores.dtype).eps) if scores.dtype.kind == "f" else 0
    is_off = abs(as_float64(scores) @ np.ones(scores.shape[1]) - 1) > max(_SUM_TOLERANCE, rounding)
    if is_off.any():
        raise ValueError(
            "Target scores need to be probabilities for multiclass roc_auc, i.e. they should sum up to 1.0 "
            f"over classes, but row {is_off.argmax()} of y_score does not."
        )
    averages = ("macro", "weighted", None) if multi_class == "ovo" else ("micro", "macro", "weighted", None)
    if average not in averages:
        raise ValueError(f"average must be one of {averages} for multiclass problems")
    if average is None and multi_class == "ovo":
        raise NotImplementedError("average=None is not implemented for multi_class='ovo'.")
    classes = truth.classes
    if labels is not None:
        classes, columns = _columns_of_classes(classes, labels, scores.shape[1])
        codes = columns[codes]
    elif len(classes) != scores.shape[1]:
        raise ValueError(
            "Number of classes in y_true not equal to the number of columns in 'y_score': y_true holds "
            f"{listed(classes)}, for {scores.shape[1]} columns. "
            "Pass labels= with the class of each column, such as the model's classes_."
        )
    if multi_class == "ovr":
        return _each_against_rest(
            _roc_area, classes, codes, scores, average, as_weights(sample_weight, len(codes))
        )
    if sample_weight is not None:
        raise ValueError(
            "sample_weight is not supported for multiclass one-vs-one ROC AUC, "
            "'sample_weight' must be None in this case."
        )
    return _each_against_each(codes, scores, average)


def _score_table(y_score: Any, n_rows: int, classes: np.ndarray) -> np.ndarray:
    scores = as_reals(y_score, "y_score")
    if scores.ndim != 2:
        raise ValueError(_shape_message(scores, classes))
    if len(scores) != n_rows:
        refuse_lengths(NAMES, n_rows, len(scores))
    check_finite(scores, "y_score")
    return scores


def _shape_message(scores: np.ndarray, classes: np.ndarray) -> str:
    return (
        "`y_score` needs to be of shape `(n_samples, n_classes)`, since `y_true` contains multiple classes. "
        f"Got `y_score.shape={scores.shape}`, and the labels are {listed(classes)}."
    )


def _columns_of_classes(classes: np.ndarray, labels: Any, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    labels, positions = locate_labels(labels, classes)
    if (labels[1:] < labels[:-1]).any():
        raise ValueError("Parameter 'labels' must be ordered")
    if len(labels) != n_columns:
        raise ValueError(
            f"Number of given labels, {len(labels)}, "
            f"not equal to the number of columns in 'y_score', {n_columns}"
        )
    columns = np.flatnonzero(positions >= 0)
    if len(columns) < len(classes):
        strays = np.delete(classes, positions[columns])
        raise ValueError(f"'y_true' contains labels not in parameter 'labels': {listed(strays)}.")
    return labels, columns


def _each_against_rest(
    area_of: Callable[..., float],
    classes: np.ndarray,
    codes: np.ndarray,
    scores: np.ndarray,
    average: str | None,
    weights: np.ndarray | None,
) -> Any:
    n_classes = scores.shape[1]
    if average == "micro":
        is_positive = codes[:, None] == np.arange(n_classes)
        cell_weights = None if weights is None else weights.repeat(n_classes)
        return area_of(ranking_of(is_positive.ravel(), scores.ravel(), cell_weights))
    areas = np.empty(n_classes)
    support = np.empty(n_classes)
    for column in range(n_classes):
        ranking = ranking_of(codes == column, scores[:, column], weights)
        areas[column] = area_of(ranking, classes[column])
        support[column] = ranking.positives
    if average == "weighted":
        return float(np.where(support > 0, areas, 0) @ support / support.sum())
    return areas if average is None else float(areas.sum() / n_classes)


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
