"""Score the predictions for many values of k."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cknn import metrics
from cknn.neighbors import regression_scores
from cknn.neighbors.vote import Output

_JACKKNIFE_GROUPS = 20

_OF_VALUES: dict[str, Callable] = {
    "r2": regression_scores.r2_score,
    "neg_mean_squared_error": regression_scores.neg_mean_squared_error,
    "neg_root_mean_squared_error": regression_scores.neg_root_mean_squared_error,
    "neg_mean_absolute_error": regression_scores.neg_mean_absolute_error,
}
# These look for the positive label, 1.
_OF_LABELS: dict[str, Callable] = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
# These treat all classes alike, so the labels need not be decoded.
_OF_CODES: dict[str, Callable] = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "matthews_corrcoef": metrics.matthews_corrcoef,
    **{
        f"{name}_{average}": partial(function, average=average)
        for name, function in _OF_LABELS.items()
        for average in ("micro", "macro", "weighted")
    },
}
_OF_PROBABILITIES: dict[str, Callable] = {
    "average_precision": metrics.average_precision_score,
    "roc_auc": metrics.roc_auc_score,
    "roc_auc_ovr": partial(metrics.roc_auc_score, multi_class="ovr"),
    "roc_auc_ovo": partial(metrics.roc_auc_score, multi_class="ovo"),
    "roc_auc_ovr_weighted": partial(metrics.roc_auc_score, multi_class="ovr", average="weighted"),
    "roc_auc_ovo_weighted": partial(metrics.roc_auc_score, multi_class="ovo", average="weighted"),
}


class Scorer:
    """Scores `output` predictions against the truth, which is class codes or a regressor's targets."""

    def __init__(self, scoring: Any, classes: np.ndarray | None) -> None:
        """`classes` is None for a regressor."""
        named = _OF_VALUES if classes is None else _OF_CODES | _OF_LABELS | _OF_PROBABILITIES
        if scoring is None:
            scoring = "r2" if classes is None else "accuracy"
        if hasattr(scoring, "_score_func"):
            raise TypeError("scoring takes a function (y_true, y_pred) itself, without make_scorer.")
        if not callable(scoring) and not (isinstance(scoring, str) and scoring in named):
            raise ValueError(
                f"scoring must be a function (y_true, y_pred) or one of {', '.join(named)}; got {scoring!r}."
            )
        if callable(scoring):
            _check_takes_predictions(scoring)
        elif classes is not None:
            _check_suits_classes(scoring, classes)
        self._name = None if callable(scoring) else scoring
        self._function = scoring if callable(scoring) else named[scoring]
        self._classes = classes
        if classes is None:
            self.output = Output.MEANS
        else:
            self.output = Output.PROBABILITIES if self._name in _OF_PROBABILITIES else Output.CODES

    def score_each(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """A score for each k, which is the second axis of `predicted`."""
        if self._name == "accuracy":
            is_right = predicted == truth.astype(predicted.dtype)[:, np.newaxis]
            return np.count_nonzero(is_right, axis=0) / len(truth)
        return np.array([self._score(truth, predicted[:, which]) for which in range(predicted.shape[1])])

    def standard_error(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        """That of one k's score on pooled predictions, by the jackknife."""
        if self._name == "accuracy":
            # What leaving out each row in turn comes to.
            return float(np.std(predicted == truth, ddof=1)) / math.sqrt(len(truth))
        n_groups = min(_JACKKNIFE_GROUPS, len(truth))
        group_of_row = np.arange(len(truth)) % n_groups
        kept = (group_of_row != group for group in range(n_groups))
        try:
            scores = [self._score(truth[rows], predicted[rows]) for rows in kept]
        except ValueError:  # The score needs a class that lies wholly in one group.
            return 0.0
        return float(np.std(scores)) * math.sqrt(n_groups - 1)

    def _score(self, truth: np.ndarray, predicted: np.ndarray) -> float:
        classes = self._classes
        if classes is None:
            if self._name is None:  # A user's function may work in place, and both are read again.
                truth, predicted = truth.copy(), predicted.copy()
        elif self.output == Output.PROBABILITIES:
            if len(classes) == 2:
                # Average precision is of the label 1 wherever that sorts, as in scikit-learn.
                positive = 0 if self._name == "average_precision" and classes.tolist()[0] == 1 else 1
                truth, predicted = truth == positive, predicted[:, positive]
        elif self._name not in _OF_CODES:
            truth, predicted = classes[truth], classes[predicted]
        score = self._function(truth, predicted)
        if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "fiub":
            raise TypeError(f"scoring must return one number, but returned {score!r:.60}.")
        return float(score)


def _check_takes_predictions(scoring: Callable) -> None:
    try:
        inspect.signature(scoring).bind("y_true", "y_pred")
    except ValueError:  # A compiled function may not declare its arguments.
        pass
    except TypeError as error:
        raise TypeError(
            f"scoring must be a function (y_true, y_pred), not (estimator, X, y): {error}."
        ) from None


def _check_suits_classes(name: str, classes: np.ndarray) -> None:
    if name == "roc_auc" and len(classes) > 2:
        raise ValueError(
            f"scoring='roc_auc' is for two classes, but y has {len(classes)}. Use 'roc_auc_ovr'."
        )
    if name in _OF_LABELS and (len(classes) > 2 or (len(classes) == 2 and 1 not in classes.tolist())):
        raise ValueError(
            f"scoring={name!r} is for a binary y with the positive label 1, but y has the classes "
            f"{np.array2string(classes, threshold=10)}. Use '{name}_macro', or a function of your own."
        )
