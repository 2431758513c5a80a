"""The scores that `scoring` can name. Each takes the truth, the predictions and `sample_weight`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn import metrics
from cknn.metrics import _regression


def _negated(loss: Callable) -> Callable:
    return lambda *arrays, **options: -loss(*arrays, **options)


def _likelihood_ratio(which: int, *arrays: np.ndarray, **options: Any) -> float:
    return metrics.class_likelihood_ratios(*arrays, replace_undefined_by=1.0, **options)[which]


def _of_targets(score: Callable) -> Callable:
    return lambda truth, predicted, sample_weight=None: score(truth, predicted, sample_weight)


OF_VALUES: dict[str, Callable] = {
    "r2": _of_targets(_regression.r2_score),
    "neg_mean_squared_error": _of_targets(_regression.neg_mean_squared_error),
    "neg_root_mean_squared_error": _of_targets(_regression.neg_root_mean_squared_error),
    "neg_mean_absolute_error": _of_targets(_regression.neg_mean_absolute_error),
}
_AVERAGED: dict[str, Callable] = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}
# These score one class, the positive one.
OF_LABELS: dict[str, Callable] = {
    **_AVERAGED,
    "positive_likelihood_ratio": partial(_likelihood_ratio, 0),
    "neg_negative_likelihood_ratio": _negated(partial(_likelihood_ratio, 1)),
}
# These treat all classes alike, so the labels need not be decoded.
OF_CODES: dict[str, Callable] = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "matthews_corrcoef": metrics.matthews_corrcoef,
    "neg_hamming_loss": _negated(metrics.hamming_loss),
    "neg_zero_one_loss": _negated(metrics.zero_one_loss),
    **{
        f"{name}_{average}": partial(function, average=average)
        for name, function in _AVERAGED.items()
        for average in ("micro", "macro", "weighted", "samples")
    },
}
# These are told all the classes, as some rows may lack a few.
OF_EVERY_COLUMN: dict[str, Callable] = {
    "neg_log_loss": _negated(metrics.log_loss),
    "neg_brier_score": _negated(metrics.brier_score_loss),
    "top_k_accuracy": metrics.top_k_accuracy_score,
}
OF_PROBABILITIES: dict[str, Callable] = {
    **OF_EVERY_COLUMN,
    "average_precision": metrics.average_precision_score,
    "roc_auc": metrics.roc_auc_score,
    "roc_auc_ovr": partial(metrics.roc_auc_score, multi_class="ovr"),
    "roc_auc_ovo": partial(metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovr_weighted": partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
    "roc_auc_ovo_weighted": partial(metrics.roc_auc_score, multi_class="ovo", average="weighted"),
}
OF_CLASSES = OF_CODES | OF_LABELS | OF_PROBABILITIES
OF_ONE_CLASS = {*OF_LABELS, "average_precision", "roc_auc"}
# Without a pos_label, these take the class that sorts last, as in scikit-learn.
OF_THE_LAST_CLASS = {"roc_auc", "positive_likelihood_ratio", "neg_negative_likelihood_ratio"}
MEANS_OVER_ROWS = {
    *OF_EVERY_COLUMN,
    "accuracy",
    "neg_hamming_loss",
    "neg_zero_one_loss",
    "neg_mean_squared_error",
    "neg_mean_absolute_error",
}
