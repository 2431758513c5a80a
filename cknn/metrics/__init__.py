"""Scores for judging a classifier, with scikit-learn's names, arguments and results.

`_labels` holds the scores of predicted labels, `_ranked` the curves and areas, and `_probabilities` the
losses.
"""

import sys as _sys
from collections import namedtuple as _namedtuple
from typing import Any as _Any

from cknn._pass_on import pass_on as _pass_on
from cknn.metrics._checks import UndefinedMetricWarning
from cknn.metrics._confusion import ConfusionMatrix, confusion_matrix
from cknn.metrics._docstrings import complete_docstrings as _complete_docstrings
from cknn.metrics._labels.agreement import (
    balanced_accuracy_score,
    class_likelihood_ratios,
    cohen_kappa_score,
    matthews_corrcoef,
)
from cknn.metrics._labels.report import Report, classification_report
from cknn.metrics._labels.scores import (
    accuracy_score,
    f1_score,
    fbeta_score,
    hamming_loss,
    jaccard_score,
    multilabel_confusion_matrix,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    zero_one_loss,
)
from cknn.metrics._probabilities.scores import brier_score_loss, log_loss, top_k_accuracy_score
from cknn.metrics._ranked.areas import auc, average_precision_score, roc_auc_score
from cknn.metrics._ranked.curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from cknn.metrics._thresholds import ThresholdCurve, ThresholdPoint, best_threshold, threshold_curve

__all__ = [
    "ConfusionMatrix",
    "Report",
    "ThresholdCurve",
    "ThresholdPoint",
    "UndefinedMetricWarning",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "best_threshold",
    "brier_score_loss",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "log_loss",
    "matthews_corrcoef",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "threshold_curve",
    "top_k_accuracy_score",
    "zero_one_loss",
]

_complete_docstrings(globals(), __all__)
for _name in filter(str.islower, __all__):
    globals()[_name].__module__ = __name__  # a pickled scorer then survives a function's move

# Pickles of version 1, such as a fitted GridSearchCV, look in these modules for scores and a report's lines.
for _name in ("_areas", "_curves", "_report", "_scores"):
    _sys.modules[f"{__name__}.{_name}"] = _sys.modules[__name__]
_Row = _namedtuple("_Row", "name precision recall f1 support")


def __getattr__(name: str) -> _Any:
    return _pass_on(name, __name__, "sklearn.metrics")
