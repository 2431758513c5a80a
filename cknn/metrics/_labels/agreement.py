"""Scores that set a prediction against chance, and so need one label a row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.labels import declared_order, family_of, listed, plain_array, quoted
from cknn._inputs.options import check_flag, check_number, check_option
from cknn._inputs.vectors import as_weights
from cknn.exceptions import warn
from cknn.metrics._checks import check_total_weight, refuse_empty, warn_undefined
from cknn.metrics._labels.counting import (
    LONGEST_DIRECT_SIDE,
    count_classes,
    count_directly,
    encode_pair,
    places_among,
)
from cknn.metrics._labels.formulas import divide, kappa, matthews, mean, total

_KAPPA_WEIGHTS = (None, "linear", "quadratic")  # each at the position of its power
_ASK_FOR_ORDER = "Pass labels= to give the order of the grades."


def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`.

    Parameters
    ----------
    adjusted : bool
        Rescale the score so that chance gets 0.

    Examples
    --------
    >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    check_flag("adjusted", adjusted)
    counts = count_classes(y_true, y_pred, sample_weight)
    recalls, undefined = divide(counts.tp, counts.support, math.nan)
    if undefined:
        warn(f"y_pred contains classes not in y_true: {listed(counts.classes[counts.support == 0])}.")
    score = mean(recalls)
    if not adjusted:
        return score
    chance = 1 / int(np.count_nonzero(counts.support))
    if chance == 1:
        warn_undefined(
            "Adjusted balanced accuracy is not defined when y_true holds one class, "
            f"{listed(counts.classes[counts.support > 0])}."
        )
        return math.nan
    return (score - chance) / (1 - chance)


def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | Mapping[str, float] = math.nan,
) -> tuple[float, float]:
    """How much a positive and a negative prediction each multiply the odds of the positive class.

    Parameters
    ----------
    labels : array-like of shape (2,), optional
        The negative and the positive class. By default the greater is positive.
    replace_undefined_by : nan, 1.0 or dict
        The result, with a warning, where a ratio would divide by zero. A dictionary gives "LR+", from 1 up,
        and "LR-", from 0 to 1.

    Returns
    -------
    positive : float
        Recall over the false positive rate.
    negative : float
        The false negative rate over the true negative rate.

    Examples
    --------
    >>> class_likelihood_ratios([0, 0, 1, 1], [0, 1, 1, 1])
    (2.0, 0.0)
    """
    stand_ins = _read_stand_ins(replace_undefined_by)
    found = count_classes(y_true, y_pred, sample_weight)
    counts = found.select(labels)
    if len(counts.classes) != 2 or not set(found.classes.tolist()) <= set(counts.classes.tolist()):
        raise ValueError(
            "class_likelihood_ratios only supports binary classification problems, but the data holds "
            f"{listed(found.classes)}. Pass labels= with the negative and the positive class."
        )
    (tn, tp), (negatives, positives) = counts.tp.tolist(), counts.support.tolist()
    if not positives:
        warn_undefined(f"No samples of the positive class, {quoted(counts.classes[1])}, are in `y_true`.")
    ratios = []
    for name, of_positives, of_negatives in (("LR+", tp, negatives - tn), ("LR-", positives - tp, tn)):
        if of_negatives:
            ratios.append(of_positives / (positives or math.nan) * (negatives / of_negatives))
        else:
            ratios.append(stand_ins[name])
            lacking = "false positive" if name == "LR+" else "true negative"
            warn_undefined(
                f"{name} is ill-defined, as there is no {lacking}, and is set to {ratios[-1]}. "
                "Use `replace_undefined_by` to control this behavior."
            )
    return ratios[0], ratios[1]


def _read_stand_ins(given: Any) -> dict[str, float]:
    if isinstance(given, Real) and (given == 1 or math.isnan(given)):
        given = {"LR+": given, "LR-": given}
    if not (isinstance(given, Mapping) and given.keys() >= {"LR+", "LR-"}):
        raise ValueError(f"replace_undefined_by must be nan, 1 or a dict of 'LR+' and 'LR-', got {given!r}.")
    for name, limits in {"LR+": (1, math.inf), "LR-": (0, 1)}.items():
        if given[name] == given[name]:  # NaN is allowed
            check_number(f"replace_undefined_by[{name!r}]", given[name], *limits)
    return {name: float(given[name]) for name in ("LR+", "LR-")}


def matthews_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The correlation between truth and prediction, from -1 to 1; 0 when either is constant.

    Examples
    --------
    >>> matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """
    counts = count_classes(y_true, y_pred, sample_weight)
    return matthews(counts.tp, counts.support, counts.predicted)


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: str | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = math.nan,
) -> float:
    """Agreement between two raters beyond chance: 1 is complete, 0 is none.

    Parameters
    ----------
    y1 : array-like of shape (n_rows,)
        The labels that one rater gave.
    y2 : array-like of shape (n_rows,)
        Those that the other gave.
    labels : array-like, optional
        The classes, in order. A row with any other label is left out. By default, the categories of
        an ordered categorical column, or else all that occur, sorted.
    weights : {None, "linear", "quadratic"}
        How a disagreement grows with the gap between the two classes' positions.
    replace_undefined_by : float
        The result, with a warning, when chance alone would give complete agreement.

    Examples
    --------
    >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """
    check_option("weights", weights, _KAPPA_WEIGHTS)
    if replace_undefined_by == replace_undefined_by:  # NaN is allowed
        check_number("replace_undefined_by", replace_undefined_by, -1, 1)
    classes, first, second, pair_weights = _rated_pairs(y1, y2, sample_weight)
    check_total_weight(total(pair_weights))
    is_plain = type(y1) is type(y2) is np.ndarray and classes.dtype.kind in "biuf"
    if labels is None and weights is not None and not is_plain:
        labels = _scale_of(y1, y2, classes)
    n_classes = len(classes)
    if labels is not None:
        places, n_classes = places_among(labels, classes)
        places = np.where(places < n_classes, places, -1).astype(np.intp)
        first, second = places[first], places[second]
        if first.max() < 0:
            raise ValueError("At least one label in `labels` must be present in `y1`, with some weight.")
    score = kappa(first, second, pair_weights, n_classes, _KAPPA_WEIGHTS.index(weights))
    if math.isnan(score):
        warn_undefined(
            "`y1`, `y2` and `labels` have at most one label in common. `cohen_kappa_score` is undefined "
            f"and set to `replace_undefined_by`, which is {replace_undefined_by}."
        )
        return replace_undefined_by
    return score


def _scale_of(y1: Any, y2: Any, classes: np.ndarray) -> list | None:
    """The grades in the order that the columns declare; None if they declare none."""
    orders = sorted(filter(None, map(declared_order, (y1, y2))), key=len)
    if not orders:
        if len(classes) > 2 and family_of(classes) in ("string", "bytes"):
            warn(f"The weights take the labels in alphabetical order: {listed(classes)}. {_ASK_FOR_ORDER}")
        return None
    scale, grades, shorter = orders[-1], set(orders[-1]), set(orders[0])
    strays = [] if classes.dtype.kind in "Mm" else [c for c in classes.tolist() if c not in grades]
    if strays or [grade for grade in scale if grade in shorter] != orders[0]:
        raise ValueError(
            f"The ordered categories {listed(scale)} do not fit {listed(strays or orders[0])}. "
            + _ASK_FOR_ORDER
        )
    return scale


def _rated_pairs(y1: Any, y2: Any, sample_weight: Any) -> tuple:
    """The classes, and two class positions and a weight for each row, or for each cell of a small matrix."""
    y1, y2 = plain_array(y1), plain_array(y2)
    if counted := count_directly(y1, y2, sample_weight, LONGEST_DIRECT_SIDE):
        classes, matrix = counted
        first, second = matrix.nonzero()
        return classes, first, second, matrix[first, second].astype(np.float64)
    classes, first, second = encode_pair(y1, y2, ("y1", "y2"))
    if not len(classes):
        refuse_empty(("y1", "y2"))
    weights = np.ones(len(first)) if sample_weight is None else as_weights(sample_weight, len(first))
    return classes, first.astype(np.intp), second.astype(np.intp), weights
