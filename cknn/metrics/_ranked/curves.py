"""ROC and precision-recall curves, with scikit-learn's names and arguments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.options import check_flag
from cknn.exceptions import warn
from cknn.metrics._checks import warn_undefined
from cknn.metrics._ranked.inputs import as_floats, as_given, positive_rows, rank
from cknn.metrics._ranked.walk import precision_recall_points, roc_points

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
