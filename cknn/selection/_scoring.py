"""Score the predictions for many values of k."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn import metrics
from cknn._inputs.labels import quoted
from cknn._vote.vote import Output
from cknn.metrics import _regression

_JACKKNIFE_GROUPS = 20

_OF_VALUES: dict[str, Callable] = {
    "r2": _regression.r2_score,
    "neg_mean_squared_error": _regression.neg_mean_squared_error,
    "neg_root_mean_squared_error": _regression.neg_root_mean_squared_error,
    "neg_mean_absolute_error": _regression.neg_mean_absolute_error,
}
# These score one class, the positive one.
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
_OF_ONE_CLASS = {*_OF_LABELS, "average_precision", "roc_auc"}
# A function asks for probabilities by the name of its second parameter.
_PROBABILITY_PARAMETERS = {"y_score", "y_scores", "y_prob", "y_probs", "y_proba", "y_pred_proba"}
# Older versions of scikit-learn call the probabilities of these y_pred.
_LOG_LOSSES = {"log_loss", "d2_log_loss_score"}
_LOSS_ENDINGS = ("_loss", "_error", "_deviance")


class Scorer:
    """Scores `output` predictions against the truth, which is class codes or a regressor's targets."""

    def __init__(self, scoring: Any, classes: np.ndarray | None, pos_label: Any = None) -> None:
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
        self._name = None if callable(scoring) else scoring
        self._function = scoring if callable(scoring) else named[scoring]
        self._classes = classes
        self._positive: int | None = None  # the code of the one class that is scored
        self.sign = -1 if _library_name(scoring).endswith(_LOSS_ENDINGS) else 1  # -1 if lower is better
        parameters = _parameters_of(scoring) if callable(scoring) else {}
        if classes is None:
            if pos_label is not None:
                raise ValueError("pos_label is for a classifier, but the estimator is a regressor.")
            self.output = Output.MEANS
            return
        chosen = None if pos_label is None else _code_of(pos_label, classes)
        if callable(scoring):
            self._prepare_function(parameters, classes, chosen)
        else:
            self.output = Output.PROBABILITIES if scoring in _OF_PROBABILITIES else Output.CODES
            self._positive = _positive_of_name(scoring, classes, chosen)

    def _prepare_function(
        self, parameters: Mapping[str, inspect.Parameter], classes: np.ndarray, chosen: int | None
    ) -> None:
        """Give it what it asks for, and see that it agrees with `pos_label` on the positive class."""
        function = self._function
        library_name = _library_name(function)
        takes_probabilities = bool(_PROBABILITY_PARAMETERS.intersection(list(parameters)[1:2])) or (
            library_name in _LOG_LOSSES
        )
        self.output = Output.PROBABILITIES if takes_probabilities else Output.CODES
        takes_one_column = takes_probabilities and len(classes) == 2
        positive = 1
        if "pos_label" not in parameters:
            # The libraries' scores without a pos_label treat the classes alike.
            if chosen is not None and not library_name and not (takes_one_column and chosen == positive):
                raise ValueError(
                    "pos_label cannot be passed on to the scoring function. "
                    "Give the function a parameter named pos_label."
                )
        elif chosen is not None:
            bound = getattr(function, "keywords", {}).get("pos_label")
            if bound is not None and _code_of(bound, classes) != chosen:
                raise ValueError(f"pos_label differs from the scoring function's own, {quoted(bound)}.")
            self._function, positive = partial(function, pos_label=classes[chosen]), chosen
        elif takes_one_column and parameters["pos_label"].default is not None:
            positive = _default_positive(parameters["pos_label"].default, classes, "The scoring function")
        self._positive = positive if takes_one_column else None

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
        classes, positive = self._classes, self._positive
        if classes is None:
            if self._name is None:  # A user's function may work in place, and both are read again.
                truth, predicted = truth.copy(), predicted.copy()
        elif self._name is None:
            truth = classes[truth]
            if self.output == Output.CODES:
                predicted = classes[predicted]
            else:
                predicted = np.array(predicted if positive is None else predicted[:, positive])
        elif positive is not None:
            truth = truth == positive
            predicted = predicted == positive if self.output == Output.CODES else predicted[:, positive]
        score = self._function(truth, predicted)
        if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "fiub":
            raise TypeError(f"scoring must return one number, but returned {score!r:.60}.")
        return float(score)


def _library_name(scoring: Any) -> str:
    """The name of a function of cknn.metrics or sklearn.metrics, even inside a partial; otherwise empty."""
    function = scoring.func if isinstance(scoring, partial) else scoring
    is_library = str(getattr(function, "__module__", "")).startswith(("cknn.metrics", "sklearn.metrics"))
    return getattr(function, "__name__", "") if is_library else ""


def _parameters_of(scoring: Callable) -> Mapping[str, inspect.Parameter]:
    try:
        signature = inspect.signature(scoring)
    except ValueError:  # A compiled function may not declare its arguments.
        return {}
    try:
        signature.bind("y_true", "y_pred", **dict.fromkeys({"pos_label"} & set(signature.parameters)))
    except TypeError as error:
        raise TypeError(
            f"scoring must be a function (y_true, y_pred), not (estimator, X, y): {error}."
        ) from None
    return signature.parameters


def _positive_of_name(name: str, classes: np.ndarray, chosen: int | None) -> int | None:
    """The code of the class that a named score sets against the rest, if it does so."""
    if name not in _OF_ONE_CLASS:
        return 1 if name in _OF_PROBABILITIES and len(classes) == 2 else None
    if chosen is not None:
        return chosen
    if len(classes) <= 2:
        if name == "roc_auc":  # It is the same for either class.
            return len(classes) - 1
        return _default_positive(1, classes, f"scoring={name!r}")
    if name == "average_precision":
        return None
    raise ValueError(
        f"scoring={name!r} is for two classes, but y has {len(classes)}. "
        f"Use '{name}_{'ovr' if name == 'roc_auc' else 'macro'}', "
        "or pass pos_label to set one class against the rest."
    )


def _default_positive(label: Any, classes: np.ndarray, subject: str) -> int:
    code = _find(label, classes)
    if code is None:
        lacking = "" if label is inspect.Parameter.empty else f", and not the positive label {quoted(label)}"
        raise ValueError(
            f"{subject} scores one class, but y has the classes {_quote_all(classes)}{lacking}. "
            f"Say which is positive with pos_label, such as pos_label={quoted(classes[0])}."
        )
    return code


def _code_of(pos_label: Any, classes: np.ndarray) -> int:
    code = _find(pos_label, classes)
    if code is None:
        raise ValueError(f"pos_label={quoted(pos_label)} is not one of y's classes, {_quote_all(classes)}.")
    return code


def _find(label: Any, classes: np.ndarray) -> int | None:
    if np.ndim(label):
        return None
    return next((code for code, known in enumerate(classes) if known == label), None)


def _quote_all(classes: np.ndarray) -> str:
    return f"[{', '.join(map(quoted, classes[:10]))}{', ...' if len(classes) > 10 else ''}]"
