"""Scores for judging a classifier, with scikit-learn's names, arguments and results.

`_labels` holds the scores of predicted labels, and `_ranked` the curves and areas.
"""

from typing import Any as _Any

from cknn._pass_on import pass_on as _pass_on
from cknn.metrics._checks import UndefinedMetricWarning
from cknn.metrics._confusion import ConfusionMatrix, confusion_matrix
from cknn.metrics._docstrings import complete_docstrings as _complete_docstrings
from cknn.metrics._labels.report import Report, classification_report
from cknn.metrics._labels.scores import (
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
from cknn.metrics._ranked.areas import average_precision_score, roc_auc_score
from cknn.metrics._ranked.curves import precision_recall_curve, roc_curve
from cknn.metrics._thresholds import ThresholdCurve, ThresholdPoint, best_threshold, threshold_curve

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

_complete_docstrings(globals(), __all__)
for _name in filter(str.islower, __all__):
    globals()[_name].__module__ = __name__  # a pickled scorer then survives a function's move


def __getattr__(name: str) -> _Any:
    return _pass_on(name, __name__, "sklearn.metrics")
