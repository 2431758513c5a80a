"""Scores of predicted labels, with scikit-learn's names and arguments."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import declared_order, family_of, listed, plain_array
from cknn._inputs.options import check_flag, check_number, check_option
from cknn._inputs.vectors import as_weights
from cknn.exceptions import warn
from cknn.metrics._arguments import check_total_weight, refuse_empty
from cknn.metrics._formulas import divide, kappa, matthews, mean, total
from cknn.metrics._pairs import LONGEST_DIRECT_SIDE, count_directly, encode_pair, places_among, tally_of
from cknn.metrics._tally import ALL_SCORES
from cknn.metrics._warnings import warn_undefined

_KAPPA_WEIGHTS = (None, "linear", "quadratic")  # each at the position of its power
_ASK_FOR_ORDER = "Pass labels= to give the order of the grades."


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows predicted rightly.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        True and predicted labels: integers, booleans, whole floats or strings.
    normalize : bool
        If false, give the number (or weight) of those rows instead.
    sample_weight : array-like of shape (n_rows,), optional
        A finite, non-negative weight for each row.

    Examples
    --------
    >>> accuracy_score([0, 1, 2, 2], [0, 1, 2, 1])
    0.75
    """
    check_flag("normalize", normalize)
    tally = tally_of(y_true, y_pred, sample_weight)
    return tally.accuracy() if normalize else total(tally.right)


def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`; `adjusted` rescales it so that chance scores 0.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    check_flag("adjusted", adjusted)
    tally = tally_of(y_true, y_pred, sample_weight)
    recalls, undefined = divide(tally.right, tally.actual, math.nan)
    if undefined:
        warn(f"y_pred contains classes not in y_true: {listed(tally.classes[tally.actual == 0])}.")
    score = mean(recalls)
    if not adjusted:
        return score
    chance = 1 / int(np.count_nonzero(tally.actual))
    if chance == 1:
        warn_undefined(
            "Adjusted balanced accuracy is not defined when y_true holds one class, "
            f"{listed(tally.classes[tally.actual > 0])}."
        )
        return math.nan
    return (score - chance) / (1 - chance)


def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Container[str] = ALL_SCORES,
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> tuple[Any, Any, Any, np.ndarray | None]:
    """Precision, recall, F-score and support, for each class or averaged.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        True and predicted labels: integers, booleans, whole floats or strings.
    beta : float
        How many times more recall matters than precision.
    labels : array-like, optional
        The classes to score, in this order. Rows of other classes still count as errors.
    pos_label : label
        The class to score when `average` is "binary".
    average : {None, "binary", "micro", "macro", "weighted"}
        None scores each class. "micro" pools their counts, "macro" takes the mean of their scores, and
        "weighted" weighs that mean by support.
    warn_for : container of {"precision", "recall", "f-score"}
        The scores that may warn of a division by zero.
    sample_weight : array-like of shape (n_rows,), optional
        A finite, non-negative weight for each row.
    zero_division : {"warn", 0, 1, nan}
        The score where it would divide by zero; "warn" gives 0. Averages leave NaN out.

    Returns
    -------
    precision, recall, fscore : float, or an array when `average` is None
    support : the number of true rows in each class, or None when averaged

    Examples
    --------
    >>> precision_recall_fscore_support(["a", "b"], ["a", "a"], average="macro", zero_division=0)
    (0.25, 0.5, 0.3333333333333333, None)
    """
    check_number("beta", beta, 0)
    tally = tally_of(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    precision, recall, fscore = (
        tally.averaged(tally.score(name, zero_division, beta, warn_for), average) for name in ALL_SCORES
    )
    if average is not None:
        return precision, recall, fscore, None
    return precision, recall, fscore, tally.actual.astype(np.int64 if sample_weight is None else np.float64)


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """The share of a class's predictions that are right: tp / (tp + fp).

    The arguments are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> precision_score([0, 1, 1], [1, 1, 0])
    0.5
    """
    tally = tally_of(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return tally.averaged(tally.score("precision", zero_division), average)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """The share of a class's rows that are found: tp / (tp + fn).

    The arguments are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> recall_score([0, 1, 1], [0, 1, 0], average=None)
    array([1. , 0.5])
    """
    tally = tally_of(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return tally.averaged(tally.score("recall", zero_division), average)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """The harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn).

    The arguments are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> f1_score(["ham", "spam", "spam"], ["spam", "spam", "spam"], pos_label="spam")
    0.8
    """
    tally = tally_of(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return tally.averaged(tally.score("f-score", zero_division), average)


def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Any:
    """The harmonic mean of precision and recall, where recall matters `beta` times as much.

    The arguments are those of `precision_recall_fscore_support`.

    Examples
    --------
    >>> fbeta_score([0, 0, 0, 1], [1, 1, 1, 1], beta=2)
    0.625
    """
    check_number("beta", beta, 0)
    tally = tally_of(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return tally.averaged(tally.score("f-score", zero_division, beta), average)


def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The correlation between truth and prediction, from -1 to 1; 0 when either is constant.

    Examples
    --------
    >>> matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """
    tally = tally_of(y_true, y_pred, sample_weight)
    return matthews(tally.right, tally.actual, tally.predicted)


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = math.nan,
) -> float:
    """Agreement between two raters beyond chance: 1 is complete, 0 is none.

    Parameters
    ----------
    y1, y2 : array-like of shape (n_rows,)
        The labels that each rater gave.
    labels : array-like, optional
        The classes, in order. A row with any other label is left out. By default, the categories of
        an ordered categorical column, or else all that occur, sorted.
    weights : {None, "linear", "quadratic"}
        How a disagreement grows with the gap between the two classes' positions.
    sample_weight : array-like of shape (n_rows,), optional
        A finite, non-negative weight for each row.
    replace_undefined_by : float
        The result, with a warning, when chance alone would give complete agreement.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    check_option("weights", weights, _KAPPA_WEIGHTS)
    if replace_undefined_by == replace_undefined_by:  # NaN is allowed
        check_number("replace_undefined_by", replace_undefined_by, -1, 1)
    classes, first, second, pair_weights = _rated_pairs(y1, y2, sample_weight)
    is_plain = type(y1) is type(y2) is np.ndarray and classes.dtype.kind in "biuf"
    if labels is None and weights is not None and not is_plain:
        labels = _scale_of(y1, y2, classes)
    n_classes = len(classes)
    if labels is not None:
        places, n_classes = places_among(labels, classes)
        places = np.where(places < n_classes, places, -1).astype(np.intp)
        first, second = places[first], places[second]
        if first.max() < 0:
            raise ValueError("At least one label in `labels` must be present in `y1`, with some weight.")
    score = kappa(first, second, pair_weights, n_classes, _KAPPA_WEIGHTS.index(weights))
    if math.isnan(score):
        warn_undefined(
            "`y1`, `y2` and `labels` have at most one label in common. `cohen_kappa_score` is undefined "
            f"and set to `replace_undefined_by`, which is {replace_undefined_by}."
        )
        return replace_undefined_by
    return score


def _scale_of(y1: Any, y2: Any, classes: np.ndarray) -> list | None:
    """The grades in the order that the columns declare; None if they declare none."""
    orders = sorted(filter(None, map(declared_order, (y1, y2))), key=len)
    if not orders:
        if len(classes) > 2 and family_of(classes) in ("string", "bytes"):
            warn(f"The weights take the labels in alphabetical order: {listed(classes)}. " + _ASK_FOR_ORDER)
        return None
    scale, grades, shorter = orders[-1], set(orders[-1]), set(orders[0])
    if [grade for grade in scale if grade in shorter] != orders[0]:
        raise ValueError(
            f"y1 and y2 order their categories differently: {listed(orders[0])} against {listed(scale)}. "
            + _ASK_FOR_ORDER
        )
    strays = [label for label in classes.tolist() if label not in grades]
    if strays and classes.dtype.kind not in "Mm":
        raise ValueError(
            f"The ordered categories {listed(scale)} have no place for {listed(strays)}. " + _ASK_FOR_ORDER
        )
    return scale


def _rated_pairs(
    y1: Any, y2: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The classes, and two class positions and a weight for each row, or for each cell of a small matrix."""
    names = ("y1", "y2")
    y1, y2 = plain_array(y1), plain_array(y2)
    counted = count_directly(y1, y2, sample_weight, LONGEST_DIRECT_SIDE)
    if counted:
        classes, matrix = counted
        first, second = matrix.nonzero()
        weights = matrix[first, second].astype(np.float64)
    else:
        classes, first, second = encode_pair(y1, y2, names)
        if not len(classes):
            refuse_empty(names)
        first, second = first.astype(np.intp), second.astype(np.intp)
        given = as_weights(sample_weight, len(first))
        weights = np.ones(len(first)) if given is None else given
    check_total_weight(total(weights))
    return classes, first, second, weights
