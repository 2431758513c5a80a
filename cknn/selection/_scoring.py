"""Score the predictions for many values of k."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from cknn._inputs.labels import quoted
from cknn._vote.vote import Output
from cknn.exceptions import warn
from cknn.selection._score_names import (
    MEANS_OVER_ROWS,
    OF_CLASSES,
    OF_EVERY_COLUMN,
    OF_ONE_CLASS,
    OF_PROBABILITIES,
    OF_THE_LAST_CLASS,
    OF_VALUES,
)
from cknn.selection._task import Task

# A function asks for probabilities by the name of its second parameter.
_PROBABILITY_PARAMETERS = {"y_score", "y_scores", "y_prob", "y_probs", "y_proba", "y_pred_proba"}
# Older versions of scikit-learn call the probabilities of these y_pred.
_LOG_LOSSES = {"log_loss", "d2_log_loss_score"}
_LOSS_ENDINGS = ("_loss", "_error", "_deviance")


def make_scorers(scoring: Any, task: Task, pos_label: Any) -> list[Scorer]:
    """One for each score in `scoring`. The first decides."""
    if isinstance(scoring, set | frozenset):
        raise TypeError("scoring is a set, which has no first score to decide. Give a list.")
    if scoring is None:
        scoring = "accuracy" if task.is_classifier else "r2"
    if isinstance(scoring, Mapping):
        titled = [(str(title), each) for title, each in scoring.items()]
    else:
        titled = [
            (_title_of(each), each) for each in (scoring if isinstance(scoring, list | tuple) else [scoring])
        ]
    titles = [title for title, _ in titled]
    if not titles:
        raise ValueError("scoring is empty: give at least one score.")
    if len(set(titles)) < len(titles):
        raise ValueError(f"scoring has two scores of one name, in {titles}. Name them in a dict.")
    if pos_label is not None and task.classes is None:
        raise ValueError("pos_label is for a classifier with one label a row.")
    return [Scorer(title, each, task, pos_label) for title, each in titled]


class Scorer:
    """Scores `output` predictions against a task's truth or, if it `needs_estimator`, a fitted model."""

    def __init__(self, title: str, scoring: Any, task: Task, pos_label: Any) -> None:
        named = OF_CLASSES if task.is_classifier else OF_VALUES
        if not callable(scoring) and not (isinstance(scoring, str) and scoring in named):
            scoring = _by_scikit_learn(scoring, named)
        self.title = title
        self._name = None if callable(scoring) else scoring
        self._classes = classes = task.classes
        self._positive: int | None = None  # the code of the one class that is scored
        self._factor = 1
        self.sign = -1 if _library_name(scoring).endswith(_LOSS_ENDINGS) else 1  # -1 if lower is better
        self.is_accuracy = self._name == "accuracy"
        self.is_mean_over_rows = self._name in MEANS_OVER_ROWS
        self.needs_estimator = False
        if self._name is not None:
            self._function, takes_probabilities = named[scoring], scoring in OF_PROBABILITIES
        elif _is_made_scorer(scoring):
            self._function, self._factor = partial(scoring._score_func, **scoring._kwargs), scoring._sign
            takes_probabilities = _asks_for_probabilities(scoring)
        else:
            self._function, self.needs_estimator = scoring, _wants_estimator(scoring)
            takes_probabilities = _library_name(scoring) in _LOG_LOSSES or not (
                _PROBABILITY_PARAMETERS.isdisjoint(list(_parameters_of(scoring))[1:2])
            )
        self.output = _output_for(task, takes_probabilities)
        self._takes_weights = task.weights is not None and self._check_takes_weights()
        if classes is None:
            return
        chosen = None if pos_label is None else _code_of(pos_label, classes)
        if self._name is None:
            self._prepare_function(classes, chosen)
            return
        self._positive = _positive_of_name(scoring, classes, chosen)
        if scoring in OF_EVERY_COLUMN and (len(classes) != 2 or scoring != "neg_brier_score"):
            labels = [False, True] if len(classes) == 2 else np.arange(len(classes))
            self._function = partial(self._function, labels=labels)

    def _check_takes_weights(self) -> bool:
        parameters = _parameters_of(self._function)
        takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        if self._name is not None or takes_any or "sample_weight" in parameters:
            return True
        warn(f"The score {self.title!r} has no parameter sample_weight, so it counts all rows alike.")
        return False

    def _prepare_function(self, classes: np.ndarray, chosen: int | None) -> None:
        """Give it what it asks for, and see that it agrees with `pos_label` on the positive class."""
        function, parameters = self._function, _parameters_of(self._function)
        takes_one_column = self.output == Output.PROBABILITIES and len(classes) == 2
        positive = 1
        if "pos_label" not in parameters:
            # The libraries' scores without a pos_label treat the classes alike.
            if (
                chosen is not None
                and not _library_name(function)
                and not (takes_one_column and chosen == positive)
            ):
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

    def score_each(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """A score for each k, which is the second axis of `predicted`."""
        if self.is_accuracy and weights is None and predicted.ndim == 2:
            is_right = predicted == truth.astype(predicted.dtype)[:, np.newaxis]
            return np.count_nonzero(is_right, axis=0) / len(truth)
        return np.array(
            [self._score(truth, predicted[:, which], weights) for which in range(predicted.shape[1])]
        )

    def score_estimator(self, estimator: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> float:
        return self._call(estimator, X, y, weights=weights)

    def _score(self, truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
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
        return self._call(truth, predicted, weights=weights)

    def _call(self, *arguments: Any, weights: np.ndarray | None) -> float:
        options = {"sample_weight": np.array(weights)} if self._takes_weights else {}
        return self._factor * _one_number(self._function(*arguments, **options))


def _output_for(task: Task, takes_probabilities: bool) -> Output:
    if not task.is_classifier:
        return Output.MEANS
    if not takes_probabilities:
        return Output.LABELS if task.has_outputs else Output.CODES
    if task.has_outputs and not np.isin(task.y, (0, 1)).all():
        raise ValueError("With several labels a row, a score of probabilities needs y to hold only 0 and 1.")
    return Output.PROBABILITIES


def _library_name(scoring: Any) -> str:
    """The name of a function of cknn.metrics or sklearn.metrics, even inside a partial; otherwise empty."""
    function = scoring.func if isinstance(scoring, partial) else scoring
    is_library = str(getattr(function, "__module__", "")).startswith(("cknn.metrics", "sklearn.metrics"))
    return getattr(function, "__name__", "") if is_library else ""


def _parameters_of(function: Callable) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # A compiled function may not declare its arguments.
        return {}


def _wants_estimator(function: Callable) -> bool:
    """Whether it is a scorer, (estimator, X, y), and not a function of the truth and the predictions."""
    parameters = _parameters_of(function)
    required = [
        name
        for name, each in parameters.items()
        if each.default is each.empty
        and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        and name not in ("pos_label", "sample_weight")
    ]
    return len(required) == 3 or required[:1] == ["estimator"]


def _is_made_scorer(scoring: Any) -> bool:
    """Whether `make_scorer` made it. Its parts then say which predictions it wants."""
    return type(scoring).__name__ == "_Scorer" and hasattr(scoring, "_response_method")


def _asks_for_probabilities(scorer: Any) -> bool:
    methods = scorer._response_method
    for method in [methods] if isinstance(methods, str) else methods:
        if method in ("predict", "predict_proba"):
            return method == "predict_proba"
    raise ValueError(f"scoring asks for {methods!r}, but the estimator has only predict and predict_proba.")


def _by_scikit_learn(name: Any, known: Mapping[str, Callable]) -> Any:
    """Its scorer of this name, for a score that cknn lacks."""
    if isinstance(name, str) and name not in OF_VALUES | OF_CLASSES and find_spec("sklearn"):
        from sklearn.metrics import get_scorer, get_scorer_names

        if name in get_scorer_names():
            return get_scorer(name)
    raise ValueError(f"scoring must be a function, a scorer or one of {', '.join(known)}; got {name!r}.")


def _title_of(scoring: Any) -> str:
    if _is_made_scorer(scoring):
        return ("neg_" if scoring._sign < 0 else "") + _title_of(scoring._score_func)
    function = scoring.func if isinstance(scoring, partial) else scoring
    return function if isinstance(function, str) else getattr(function, "__name__", "score").strip("<>")


def _one_number(score: Any) -> float:
    if np.ndim(score) != 0 or np.asarray(score).dtype.kind not in "fiub":
        raise TypeError(f"scoring must return one number, but returned {score!r:.60}.")
    return float(score)


def _positive_of_name(name: str, classes: np.ndarray, chosen: int | None) -> int | None:
    """The code of the class that a named score sets against the rest, if it does so."""
    if name not in OF_ONE_CLASS:
        return 1 if name in OF_PROBABILITIES and len(classes) == 2 else None
    if chosen is not None:
        return chosen
    if len(classes) <= 2:
        if name in OF_THE_LAST_CLASS:
            return len(classes) - 1
        return _default_positive(1, classes, f"scoring={name!r}")
    if name == "average_precision":
        return None
    averaged = f"{name}_{'ovr' if name == 'roc_auc' else 'macro'}"
    raise ValueError(
        f"scoring={name!r} is for two classes, but y has {len(classes)}. "
        f"{f'Use {averaged!r}, or pass' if averaged in OF_CLASSES else 'Pass'} pos_label "
        "to set one class against the rest."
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
