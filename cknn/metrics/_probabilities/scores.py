"""Log loss, the Brier score and top-k accuracy, with scikit-learn's names and arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import family_of, listed
from cknn._inputs.options import as_count, check_flag
from cknn._inputs.vectors import as_reals, as_weights, check_finite
from cknn._machine import usable_cores
from cknn._threads import run, spans
from cknn.exceptions import warn
from cknn.metrics._checks import (
    check_total_weight,
    column_names,
    matched_by_name,
    read_label_list,
    refuse_empty,
    refuse_lengths,
    warn_undefined,
)
from cknn.metrics._labels.indicators import as_booleans, is_multilabel
from cknn.metrics._probabilities.row_values import Measure, row_values
from cknn.metrics._ranked.inputs import float64_would_round
from cknn.metrics._truth import TrueLabels, zero_one_rows

_BATCH_CELLS = 2**17


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike | None = None,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    y_pred: ArrayLike | None = None,
) -> float:
    """The mean of -log(p), where p is the probability that a row gives its true class. Lower is better.

    Probabilities are kept one rounding step of their dtype away from 0 and 1, so the loss is finite.
    `y_true` may also be one-hot or multi-label.

    Parameters
    ----------
    labels : array-like, optional
        The classes of the columns, when `y_true` lacks some.
    y_pred : array-like, optional
        scikit-learn's earlier name for `y_proba`.

    Examples
    --------
    >>> round(log_loss(["ham", "spam"], [[0.9, 0.1], [0.5, 0.5]]), 3)
    0.399
    """
    check_flag("normalize", normalize)
    if y_pred is not None:
        if y_proba is not None:
            raise ValueError("Cannot use both `y_pred` and `y_proba`: they are two names for one argument.")
        warn(FutureWarning("scikit-learn has renamed `y_pred` to `y_proba`. Use `y_proba` instead."))
        y_proba = y_pred
    rows = _with_probabilities(y_true, y_proba, labels)
    step = _rounding_step(rows.scores)

    def logs(probabilities: np.ndarray) -> np.ndarray:
        return np.log(probabilities.clip(step, 1 - step, out=probabilities), out=probabilities)

    return -rows.mean(Measure.OWN_PROBABILITY, logs, sample_weight, normalize)


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | str = "auto",
) -> float:
    """The mean squared gap between the probabilities and the outcome. Lower is better.

    Parameters
    ----------
    pos_label : label, optional
        The class of a single column of probabilities. By default the greater number; text needs it.
    labels : array-like, optional
        The classes of several columns, when `y_true` lacks some.
    scale_by_half : bool or "auto"
        Halve the sum over the classes, so that the score lies from 0 to 1. "auto" does so for two classes.

    Examples
    --------
    >>> brier_score_loss([0, 1], [0.5, 1.0])
    0.125
    """
    if not (isinstance(scale_by_half, str) and scale_by_half == "auto"):
        check_flag("scale_by_half", scale_by_half)
    if is_multilabel(y_proba):
        rows = _with_probabilities(y_true, y_proba, labels)
    else:
        is_positive, scores = _positives(y_true, pos_label), as_reals(y_proba, "y_proba")
        if scores.shape not in ((len(is_positive),), (len(is_positive), 1)):
            refuse_lengths(("y_true", "y_proba"), len(is_positive), scores.size)
        rows = _Rows(scores.reshape(-1), is_positive)
    if scale_by_half == "auto":
        scale_by_half = rows.scores.shape[1:] in ((), (2,))
    return rows.mean(Measure.SQUARED_ERROR, np.asarray, sample_weight) / (2 if scale_by_half else 1)


def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """The share of rows whose true class is among the k that score highest.

    Of classes with equal scores, the greater label ranks first.

    Parameters
    ----------
    y_score : array-like of shape (n_rows, n_classes) or (n_rows,)
        A score for each class in sorted order, or for the greater of two. That one ranks first above 0.5 if
        all scores lie from 0 to 1, and otherwise above 0.
    k : int
        How many classes count as a hit.
    labels : array-like, optional
        The sorted classes of the columns, when `y_true` lacks some.

    Examples
    --------
    >>> top_k_accuracy_score([0, 1, 2], [[0.5, 0.3, 0.2], [0.5, 0.4, 0.1], [0.6, 0.3, 0.1]])
    0.6666666666666666
    """
    check_flag("normalize", normalize)
    k = as_count("k", k)
    truth = TrueLabels(y_true)
    scores, classes, columns = truth.match(y_score, labels, "y_score")
    if k >= len(classes):
        warn_undefined(
            f"'k' ({k}) greater than or equal to 'n_classes' ({len(classes)}) will result in a perfect score "
            "and is therefore meaningless."
        )
    if scores.ndim == 1:
        check_finite(scores, "y_score")
        is_second = scores > (0.5 if scores.min() >= 0 and scores.max() <= 1 else 0)
        scores = np.stack((~is_second, is_second), axis=1)
    elif float64_would_round(scores):
        check_finite(scores, "y_score")
        scores = np.unique(scores, return_inverse=True)[1].reshape(scores.shape)
    rows = _Rows(scores, truth.numbers, columns)
    return rows.mean(Measure.PLACE, lambda places: places < k, sample_weight, normalize)


class _Rows:
    """Scores, and the column of each row's class: `numbers` itself, or what `columns` holds at those.

    For multi-label targets, `numbers` is a boolean table.
    """

    def __init__(self, scores: np.ndarray, numbers: np.ndarray, columns: np.ndarray | None = None) -> None:
        self.scores, self._numbers, self._columns = scores, numbers, columns

    def mean(self, measure: Measure, finish: Callable, sample_weight: Any, normalize: bool = True) -> float:
        """The mean, or else the sum, of `finish(measure)` over the rows. Checks the scores on the way."""
        scores = self.scores
        weights = as_weights(sample_weight, len(scores))
        dtype = np.float32 if scores.itemsize <= 4 and scores.dtype.kind in "fb" else np.float64

        def add(rows: slice) -> tuple[float, ...]:
            cells = np.require(scores[rows], dtype, "A")
            values, extremes = self._measured(cells, self._numbers[rows], measure, finish)
            if weights is None:
                return values.sum(), len(values), *extremes
            values = values * weights[rows]
            return values.sum(), weights[rows].sum(), *extremes

        # Batches depend on the input alone, so sums round alike on any machine.
        batches = spans(len(scores), max(_BATCH_CELLS // scores[0].size, _BATCH_CELLS // 4))
        parts = run(add, batches, usable_cores() if len(batches) > 1 else 1)
        sums, sizes, least, greatest, totals, strays = zip(*parts, strict=True)
        if not all(map(math.isfinite, totals)):
            check_finite(scores, "y_score" if measure == Measure.PLACE else "y_proba")
        if measure != Measure.PLACE:
            _check_probabilities(scores, min(least), max(greatest), max(strays))
        check_total_weight(sum(sizes))
        return float(sum(sums) / (sum(sizes) if normalize else 1))

    def _measured(self, cells: np.ndarray, numbers: np.ndarray, measure: Measure, finish: Callable) -> tuple:
        if numbers.ndim == 1:
            own = numbers.astype(np.int32) if self._columns is None else self._columns.take(numbers)
            values, *extremes = row_values(cells, own, measure)
            return finish(values), extremes
        extremes = list(row_values(cells, np.zeros(len(cells), np.int32), measure)[1:])
        values = row_values(cells.ravel(), numbers.ravel().astype(np.int32), measure)[0]
        # Each cell was measured as a pair of outcomes. The error counts once, and the log only where true.
        shares = 0.5 if measure == Measure.SQUARED_ERROR else numbers
        return (finish(values).reshape(cells.shape) * shares).sum(axis=1), extremes


def _with_probabilities(y_true: Any, y_proba: Any, labels: Any) -> _Rows:
    if is_multilabel(y_true):
        is_true = as_booleans(y_true, "y_true")
        scores = as_reals(matched_by_name(y_proba, column_names(y_true)), "y_proba")
        if not len(is_true):
            refuse_empty(("y_true", "y_proba"))
        if scores.shape != is_true.shape:
            raise ValueError(f"y_true has shape {is_true.shape}, but y_proba has {scores.shape}.")
        return _Rows(scores, is_true)
    if labels is None and (is_one := zero_one_rows(y_true, None)) is not None:
        scores = as_reals(matched_by_name(y_proba, [0, 1]), "y_proba")
        if scores.shape in ((len(is_one),), (len(is_one), 2)) and 0 < np.count_nonzero(is_one) < len(is_one):
            return _Rows(scores, is_one)
    if labels is not None:
        labels, places = read_label_list(labels)
        if (np.diff(places) < 0).any() and set(column_names(y_proba)) != set(labels.tolist()):
            warn(f"The columns of y_proba are read in sorted order, not that of labels: {listed(labels)}.")
    truth = TrueLabels(y_true)
    scores, _, columns = truth.match(y_proba, labels, "y_proba")
    return _Rows(scores, truth.numbers, columns)


def _positives(y_true: Any, pos_label: Any) -> np.ndarray:
    is_positive = zero_one_rows(y_true, pos_label)
    if is_positive is not None:
        return is_positive
    truth = TrueLabels(y_true)
    if len(truth.classes) > 2:
        raise ValueError(
            f"y_true holds {listed(truth.classes)}, so y_proba needs a column for each, but it has only one."
        )
    if (
        pos_label is None
        and family_of(truth.classes) == "number"
        and truth.classes.tolist() not in ([-1], [0])
    ):
        return truth.is_class(len(truth.classes) - 1)
    return truth.is_positive(pos_label)


def _rounding_step(scores: np.ndarray) -> float:
    return float(np.finfo(scores.dtype if scores.dtype.char in "ef" else np.float64).eps)


def _check_probabilities(scores: np.ndarray, least: float, greatest: float, stray: float) -> None:
    if least < 0 or greatest > 1:
        place = tuple(np.argwhere((scores < 0) | (scores > 1))[0])
        raise ValueError(
            f"y_proba contains values {'greater than 1' if scores[place] > 1 else 'less than 0'}, first "
            f"{scores[place]} at row {place[0]}. Pass probabilities."
        )
    if stray > math.sqrt(_rounding_step(scores)) + 1e-8:
        warn("The y_proba values do not sum to one. Make sure to pass probabilities.")
