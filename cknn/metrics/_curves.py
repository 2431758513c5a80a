"""ROC and precision-recall curves, with scikit-learn's names and arguments."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.options import check_flag
from cknn.exceptions import warn
from cknn.metrics._binary import (
    as_floats,
    as_given,
    positive_rows,
    rank,
)
from cknn.metrics._walk import precision_recall_points, roc_points
from cknn.metrics._warnings import warn_undefined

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

    Parameters
    ----------
    y_true : array-like of shape (n_rows,)
        True labels.
    y_score : array-like of shape (n_rows,)
        Finite scores, higher for the positive class.
    pos_label : label, optional
        The positive class. Needed unless the labels are 0 and 1, or -1 and 1.
    sample_weight : array-like of shape (n_rows,), optional
        A finite, non-negative weight for each row.
    drop_intermediate : bool
        Leave out points that would not show in a plot.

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
    ranking, origin = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    precision, recall, thresholds = precision_recall_points(ranking, drop_intermediate)
    if not ranking.positives:
        warn(NO_POSITIVES)
        recall[:-1] = 1
    return precision, recall, as_given(thresholds, origin)


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False and true positive rates at each threshold, descending from infinity.

    The arguments are those of `precision_recall_curve`.

    Examples
    --------
    >>> roc_curve([0, 1], [0.2, 0.7])
    (array([0., 0., 1.]), array([0., 1., 1.]), array([inf, 0.7, 0.2]))
    """
    check_flag("drop_intermediate", drop_intermediate)
    ranking, origin = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    if not ranking.negatives:
        warn_undefined("No negative samples in y_true, false positive value should be meaningless")
    if not ranking.positives:
        warn_undefined("No positive samples in y_true, true positive value should be meaningless")
    fpr, tpr, thresholds = roc_points(ranking, drop_intermediate)
    return fpr, tpr, as_floats(thresholds, origin)
