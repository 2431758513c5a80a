"""Scores of predicted labels that take multi-label targets too."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.options import check_flag, check_number
from cknn.metrics._checks import Averaged
from cknn.metrics._labels.class_counts import ALL_SCORES, NOT_MULTILABEL
from cknn.metrics._labels.indicators import Indicators, compare


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows predicted rightly. A multi-label row is right only if all its labels are.

    Examples
    --------
    >>> accuracy_score([0, 1, 2, 2], [0, 1, 2, 1])
    0.75
    """
    check_flag("normalize", normalize)
    right, size = compare(y_true, y_pred, sample_weight).matches()
    return right / size if normalize else right


def zero_one_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows predicted wrongly. A multi-label row is wrong if any of its labels is.

    Examples
    --------
    >>> zero_one_loss([0, 1, 2, 2], [0, 1, 2, 1])
    0.25
    """
    check_flag("normalize", normalize)
    right, size = compare(y_true, y_pred, sample_weight).matches()
    return 1 - right / size if normalize else size - right


def hamming_loss(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The share of labels predicted wrongly. With multi-label targets, each cell counts on its own.

    Examples
    --------
    >>> hamming_loss([[0, 1], [1, 1]], [[0, 1], [1, 0]])
    0.25
    """
    return compare(y_true, y_pred, sample_weight).error_rate()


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
    warn_for : container of {"precision", "recall", "f-score"}
        The scores that may warn of a division by zero.

    Returns
    -------
    precision, recall, fscore : float or ndarray
        The averages, or one score for each class when `average` is None.
    support : ndarray or None
        The number of true rows in each class, or None when averaged.

    Examples
    --------
    >>> precision_recall_fscore_support(["a", "b"], ["a", "a"], average="macro", zero_division=0)
    (0.25, 0.5, 0.3333333333333333, None)
    """
    check_number("beta", beta, 0)
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    precision, recall, fscore = (
        counts.averaged(counts.score(name, zero_division, beta, warn_for), average) for name in ALL_SCORES
    )
    if average is not None:
        return precision, recall, fscore, None
    return precision, recall, fscore, counts.support.astype(np.int64 if sample_weight is None else np.float64)


def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Averaged:
    """The share of a class's predictions that are right: tp / (tp + fp).

    Examples
    --------
    >>> precision_score([0, 1, 1], [1, 1, 0])
    0.5
    """
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return counts.averaged(counts.score("precision", zero_division), average)


def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Averaged:
    """The share of a class's rows that are found: tp / (tp + fn).

    Examples
    --------
    >>> recall_score([0, 1, 1], [0, 1, 0], average=None)
    array([1. , 0.5])
    """
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return counts.averaged(counts.score("recall", zero_division), average)


def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Averaged:
    """The harmonic mean of precision and recall: 2 tp / (2 tp + fp + fn).

    Examples
    --------
    >>> f1_score(["ham", "spam", "spam"], ["spam", "spam", "spam"], pos_label="spam")
    0.8
    """
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return counts.averaged(counts.score("f-score", zero_division), average)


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
) -> Averaged:
    """The harmonic mean of precision and recall, where recall matters `beta` times as much.

    Examples
    --------
    >>> fbeta_score([0, 0, 0, 1], [1, 1, 1, 1], beta=2)
    0.625
    """
    check_number("beta", beta, 0)
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return counts.averaged(counts.score("f-score", zero_division, beta), average)


def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: str | float = "warn",
) -> Averaged:
    """The overlap of a class's true and predicted rows, over their union: tp / (tp + fp + fn).

    Examples
    --------
    >>> jaccard_score([[1, 1], [0, 1]], [[1, 0], [0, 1]], average="samples")
    0.75
    """
    counts = compare(y_true, y_pred, sample_weight).for_average(average, labels, pos_label)
    return counts.averaged(counts.score("jaccard", zero_division), average)


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> np.ndarray:
    """A 2 x 2 confusion matrix for each class, set against the rest.

    Parameters
    ----------
    samplewise : bool
        Give a matrix for each row of multi-label targets instead.

    Returns
    -------
    ndarray of shape (n_classes, 2, 2)
        Each is [[tn, fp], [fn, tp]]: int64, or float64 with weights.

    Examples
    --------
    >>> multilabel_confusion_matrix([[1, 0], [1, 1]], [[1, 1], [0, 1]]).tolist()
    [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]
    """
    check_flag("samplewise", samplewise)
    compared = compare(y_true, y_pred, sample_weight)
    if not samplewise:
        counts, size = compared.select(labels), compared.size()
    elif isinstance(compared, Indicators):
        counts, size = compared.by_row(labels)
    else:
        raise ValueError(NOT_MULTILABEL)
    cells = np.empty((len(counts.tp), 4), np.int64 if sample_weight is None else np.float64)
    fp = counts.predicted - counts.tp
    cells[:, 0] = np.maximum(size - counts.support - fp, 0)  # weights may round below zero
    cells[:, 1], cells[:, 2], cells[:, 3] = fp, counts.support - counts.tp, counts.tp
    return cells.reshape(-1, 2, 2)
