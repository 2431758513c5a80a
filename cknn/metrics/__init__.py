"""Scores for judging a classifier, with scikit-learn's names, arguments and results.

Scores of labels are derived from per-class counts (`_tally`), made in one pass (`_counting`). Curves,
areas and thresholds come from sorting the scores (`_ranking`) and one walk down them (`_walk`).
"""

from cknn.metrics._areas import average_precision_score, roc_auc_score
from cknn.metrics._confusion import ConfusionMatrix, confusion_matrix
from cknn.metrics._curves import precision_recall_curve, roc_curve
from cknn.metrics._report import Report, classification_report
from cknn.metrics._scores import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    f1_score,
    fbeta_score,
    matthews_corrcoef,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from cknn.metrics._thresholds import ThresholdCurve, ThresholdPoint, best_threshold, threshold_curve
from cknn.metrics._warnings import UndefinedMetricWarning

__all__ = [
    "ConfusionMatrix",
    "Report",
    "ThresholdCurve",
    "ThresholdPoint",
    "UndefinedMetricWarning",
    "accuracy_score",
    "average_precision_score",
    "balanced_accuracy_score",
    "best_threshold",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "f1_score",
    "fbeta_score",
    "matthews_corrcoef",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "threshold_curve",
]
