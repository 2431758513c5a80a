"""Curves over every threshold, with scikit-learn's names and arguments."""

import bisect
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.options import check_flag
from cknn.exceptions import warn
from cknn.metrics._checks import warn_undefined
from cknn.metrics._ranked.inputs import as_floats, as_given, rank
from cknn.metrics._ranked.walk import falling_counts, precision_recall_points, rising_counts, roc_points
from cknn.metrics._truth import positive_rows

NO_POSITIVES = "No positive class found in y_true, recall is set to one for all thresholds."


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Precision and recall when the rows that score at least each threshold are called positive.

    Returns
    -------
    precision, recall, thresholds : ndarray
        Thresholds ascend. Precision and recall end with one more point, (1, 0).

    Examples
    --------
    >>> precision_recall_curve([0, 1], [0.2, 0.7])
    (array([0.5, 1. , 1. ]), array([1., 1., 0.]), array([0.2, 0.7]))
    """
    check_flag("drop_intermediate", drop_intermediate)
    ranking, form = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    thresholds, recall, precision = precision_recall_points(ranking, drop_intermediate)
    if not ranking.positives:
        warn(NO_POSITIVES)
        recall[:-1] = 1
    return precision, recall, as_given(thresholds, form)


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False and true positive rates at each threshold, descending from infinity.

    Returns
    -------
    fpr, tpr, thresholds : ndarray
        Of equal length.

    Examples
    --------
    >>> roc_curve([0, 1], [0.2, 0.7])
    (array([0., 0., 1.]), array([0., 1., 1.]), array([inf, 0.7, 0.2]))
    """
    check_flag("drop_intermediate", drop_intermediate)
    ranking, form = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    if not ranking.negatives:
        warn_undefined("No negative samples in y_true, false positive value should be meaningless")
    if not ranking.positives:
        warn_undefined("No positive samples in y_true, true positive value should be meaningless")
    thresholds, tpr, fpr = roc_points(ranking, drop_intermediate)
    return fpr, tpr, as_floats(thresholds, form)


def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detection error tradeoff: false positive and false negative rates at each threshold.

    Returns
    -------
    fpr, fnr, thresholds : ndarray
        Thresholds ascend, from the last that misses no positive to the first that admits no negative.

    Examples
    --------
    >>> det_curve([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
    (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]), array([0.3, 0.4, 0.8]))
    """
    check_flag("drop_intermediate", drop_intermediate)
    ranking, form = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    if not (ranking.positives and ranking.negatives):
        raise ValueError(
            "Only one class is present in y_true. Detection error tradeoff curve is not defined in that case."
        )
    thresholds, tp, fp = rising_counts(ranking, drop_intermediate)
    if drop_intermediate and len(tp) > 2 and tp[-3] == 0:  # this curve may drop its highest score too
        thresholds, tp, fp = (np.delete(column, -2) for column in (thresholds, tp, fp))
    first = bisect.bisect_right(tp, -tp[0], key=operator.neg) - 1
    shown = slice(first, bisect.bisect_left(fp, 0, key=operator.neg) + 1)
    misses = np.subtract(tp[0], tp[shown], dtype=np.float64)
    return fp[shown] / fp[0], np.divide(misses, tp[0], out=misses), as_floats(thresholds[shown], form)


def confusion_matrix_at_thresholds(
    y_true: ArrayLike, y_score: ArrayLike, pos_label: Any = None, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The four counts when the rows that score at least each threshold are called positive.

    Returns
    -------
    tn, fp, fn, tp, thresholds : ndarray
        The counts are float64. The thresholds are the distinct scores, descending.

    Examples
    --------
    >>> tn, fp, fn, tp, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.7])
    >>> tp, fp, thresholds
    (array([1., 2.]), array([0., 1.]), array([0.7, 0.2]))
    """
    ranking, form = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    thresholds, tp, fp = (column[1:] for column in falling_counts(ranking))
    return ranking.negatives - fp, fp, ranking.positives - tp, tp, as_given(thresholds, form)
