"""Counts and scores at every threshold, and the choice of the best one."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cknn._inputs.options import check_number, check_option
from cknn._inputs.vectors import as_reals
from cknn.metrics._checks import warn_undefined
from cknn.metrics._ranked.inputs import ScoreForm, as_floats, rank
from cknn.metrics._ranked.ranking import Ranking
from cknn.metrics._ranked.walk import falling_blocks, rising_counts
from cknn.metrics._truth import positive_rows

_BLOCK_ROWS = 16_384  # a block's arrays stay in the second-level cache
_ROUNDING = 4 * np.finfo(np.float64).eps  # values this close are equal: a cost of 3 * 0.1 draws with 0.3


class ThresholdCurve:
    """The outcome of calling a row positive when `score >= threshold`, from `threshold_curve`.

    Attributes
    ----------
    thresholds, tp, fp, fn, tn, precision, recall, f1 : ndarray
        Of equal length, by rising threshold. With nothing predicted, precision is 1.
    positives, negatives : int or float
        The number (or weight) of rows in each class.
    """

    _score_dtype: np.dtype = np.dtype(np.float64)
    _has_every_score = True

    def __init__(
        self, thresholds: np.ndarray, tp: np.ndarray, fp: np.ndarray, positives: float, negatives: float
    ) -> None:
        self.thresholds = thresholds
        self.tp = tp
        self.fp = fp
        self.positives = positives
        self.negatives = negatives

    @cached_property
    def fn(self) -> np.ndarray:
        return self.positives - self.tp

    @cached_property
    def tn(self) -> np.ndarray:
        return self.negatives - self.fp

    @cached_property
    def precision(self) -> np.ndarray:
        predicted = np.add(self.tp, self.fp, dtype=np.float64)
        is_nothing = predicted == 0
        with np.errstate(invalid="ignore"):
            precision = np.divide(self.tp, predicted, out=predicted)
        precision[is_nothing] = 1
        return precision

    @cached_property
    def recall(self) -> np.ndarray:
        return self.tp / (self.positives or 1)

    @cached_property
    def f1(self) -> np.ndarray:
        half_sum = np.add(self.tp, self.fp, dtype=np.float64)
        half_sum += self.positives or 1
        half_sum *= 0.5
        return np.divide(self.tp, half_sum, out=half_sum)

    def to_dict(self) -> dict[str, np.ndarray]:
        """The curve as equal columns, which `pd.DataFrame` and `pl.DataFrame` read.

        They are named as the fields of a `ThresholdPoint`: "threshold", "precision", "recall", "f1", "tp",
        "fp", "fn" and "tn".
        """
        names = [field.name for field in dataclasses.fields(ThresholdPoint)[1:]]
        return {"threshold": self.thresholds, **{name: getattr(self, name) for name in names}}

    def __len__(self) -> int:
        return len(self.thresholds)

    def __repr__(self) -> str:
        return f"<ThresholdCurve: {len(self):,} thresholds>"

    def _points_of(self, thresholds: Any) -> np.ndarray:
        """Where thresholds fall. They are rounded to the scores' type first, as in `scores >= 0.7`."""
        with np.errstate(over="ignore"):
            own, given = (np.asarray(values, self._score_dtype) for values in (self.thresholds, thresholds))
        return own.searchsorted(given)

    def _at(self, points: Any, thresholds: np.ndarray | None = None) -> ThresholdCurve:
        thresholds = self.thresholds[points] if thresholds is None else thresholds
        part = ThresholdCurve(thresholds, self.tp[points], self.fp[points], self.positives, self.negatives)
        part._score_dtype, part._has_every_score = self._score_dtype, False
        return part


@dataclasses.dataclass(frozen=True)
class ThresholdPoint:
    """One threshold, from `best_threshold`.

    Attributes
    ----------
    threshold, precision, recall, f1, tp, fp, fn, tn : float
        The threshold, and the scores and counts of calling a row positive when `score >= threshold`.
    """

    threshold: float
    precision: float
    recall: float
    f1: float
    tp: float
    fp: float
    fn: float
    tn: float


def threshold_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    thresholds: ArrayLike | None = None,
) -> ThresholdCurve:
    """Counts, precision, recall and F1 at each threshold, in arrays of equal length.

    Parameters
    ----------
    thresholds : array-like, optional
        A grid, which is sorted, and compared with the scores in their own precision. By default, every
        distinct score and then `inf`, which predicts nothing.

    Returns
    -------
    ThresholdCurve
        With the arrays `thresholds`, `tp`, `fp`, `fn`, `tn`, `precision`, `recall` and `f1`.

    Examples
    --------
    >>> curve = threshold_curve([0, 1, 1], [0.2, 0.2, 0.7])
    >>> curve.thresholds, curve.tp, curve.fp
    (array([0.2, 0.7, inf]), array([2, 1, 0]), array([1, 0, 0]))
    """
    grid = None if thresholds is None else _read_grid(thresholds)
    curve = _whole_curve(*_rank(y_true, y_score, pos_label, sample_weight))
    return curve if grid is None else curve._at(curve._points_of(grid), grid)


def best_threshold(
    y_true: ArrayLike,
    y_score: ArrayLike,
    criterion: str | Callable[[ThresholdCurve], ArrayLike] = "f1",
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    fp_cost: float = 1,
    fn_cost: float = 1,
    min_precision: float | None = None,
    min_recall: float | None = None,
) -> ThresholdPoint:
    """The best threshold by a rule; of equally good ones, the highest.

    Parameters
    ----------
    criterion : {"f1", "cost", "corner", "recall", "precision"} or callable
        The greatest F1, recall or precision; the least cost; the point nearest to precision 1 and recall 1;
        or the greatest value in the array that a function gives for the `ThresholdCurve`. Only "cost" and a
        function can choose `inf`, which predicts nothing.
    fp_cost : float
        What "cost" charges for a false positive.
    fn_cost : float
        What it charges for a false negative.
    min_precision : float, optional
        A floor that limits the choice. ValueError is raised if no positive prediction meets the floors.
    min_recall : float, optional
        Another floor.

    Returns
    -------
    ThresholdPoint
        With the numbers `threshold`, `tp`, `fp`, `fn`, `tn`, `precision`, `recall` and `f1`.

    Examples
    --------
    >>> point = best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    >>> point.threshold, point.f1
    (0.4, 0.8)
    """
    merit_of = _merit_function(criterion, fp_cost, fn_cost)
    floors = {"precision": min_precision, "recall": min_recall}
    for name, floor in floors.items():
        if floor is not None:
            check_number(f"min_{name}", floor, 0, 1)
    ranking, form = _rank(y_true, y_score, pos_label, sample_weight)
    if callable(criterion):
        curve = _whole_curve(ranking, form)
        falling = curve._at(slice(None, None, -1))
        merits = merit_of(curve)[::-1]
        best = _choose([(falling, merits)], floors, tolerance=0)
    else:
        blocks = _curve_in_blocks(ranking, form, from_infinity=criterion == "cost")
        best = _choose(((block, merit_of(block)) for block in blocks), floors, _ROUNDING)
    as_count = int if sample_weight is None else float
    scores = [float(array[0]) for array in (best.thresholds, best.precision, best.recall, best.f1)]
    counts = [as_count(array[0]) for array in (best.tp, best.fp, best.fn, best.tn)]
    return ThresholdPoint(*scores, *counts)


def _rank(y_true: Any, y_score: Any, pos_label: Any, sample_weight: Any) -> tuple[Ranking, ScoreForm]:
    ranking, form = rank(positive_rows(y_true, pos_label), y_score, sample_weight)
    if not ranking.positives:
        warn_undefined("No positive class found in y_true, so recall and F1 are set to 0 at every threshold.")
    return ranking, form


def _whole_curve(ranking: Ranking, form: ScoreForm) -> ThresholdCurve:
    thresholds, tp, fp = rising_counts(ranking)
    curve = ThresholdCurve(as_floats(thresholds, form), tp, fp, tp[0].item(), fp[0].item())
    if isinstance(form, np.dtype) and form.kind == "f":
        curve._score_dtype = form
    return curve


def _curve_in_blocks(ranking: Ranking, form: ScoreForm, from_infinity: bool) -> Iterable[ThresholdCurve]:
    """The curve in pieces, from the highest threshold down, so that it is never held whole."""
    totals = (ranking.positives, ranking.negatives)
    if from_infinity:
        yield ThresholdCurve(np.array([math.inf]), np.zeros(1), np.zeros(1), *totals)
    for thresholds, tp, fp in falling_blocks(ranking, _BLOCK_ROWS):
        yield ThresholdCurve(as_floats(thresholds, form), tp, fp, *totals)


def _read_grid(thresholds: Any) -> np.ndarray:
    grid = as_reals(thresholds, "thresholds").astype(np.float64)
    if grid.ndim != 1 or not len(grid):
        raise ValueError(f"thresholds must be a non-empty 1d array, got shape {grid.shape}.")
    if np.isnan(grid).any():
        raise ValueError(f"Input thresholds contains NaN, first at position {np.isnan(grid).argmax()}.")
    grid.sort()
    return grid


def _merit_function(criterion: Any, fp_cost: float, fn_cost: float) -> Callable[[ThresholdCurve], np.ndarray]:
    """A function that gives each point of a curve a value to maximise."""
    for name, cost in (("fp_cost", fp_cost), ("fn_cost", fn_cost)):
        check_number(name, cost, 0)
        if cost == math.inf:
            raise ValueError(
                f"{name} must be finite; to forbid an error, set min_precision or min_recall to 1."
            )
    if callable(criterion):
        return lambda curve: _checked_merits(criterion(curve), curve)
    rules = {
        "f1": lambda curve: curve.f1,
        "cost": lambda curve: -float(fp_cost) * curve.fp - float(fn_cost) * curve.fn,
        "corner": lambda curve: (
            -((curve.fp / (curve.tp + curve.fp)) ** 2) - (curve.fn / (curve.positives or 1)) ** 2
        ),
        "recall": lambda curve: curve.recall,
        "precision": lambda curve: curve.precision,
    }
    check_option("criterion", criterion, tuple(rules))
    return rules[criterion]


def _checked_merits(result: Any, curve: ThresholdCurve) -> np.ndarray:
    merits = as_reals(result, "the result of criterion").astype(np.float64, copy=False)
    if merits.shape != curve.thresholds.shape:
        raise ValueError(
            f"criterion must give one value for each of {len(curve)} thresholds, got {merits.shape}."
        )
    if np.isnan(merits).all():
        raise ValueError("criterion gave NaN at every threshold.")
    return merits


def _choose(
    blocks: Iterable[tuple[ThresholdCurve, np.ndarray]], floors: dict[str, float | None], tolerance: float
) -> ThresholdCurve:
    """The first point of greatest merit that meets the floors, as a curve of that one point."""
    best = None
    best_merit = -math.inf
    floors_are_met = False
    for block, merits in blocks:
        allowed = merits == merits  # a rule may give NaN where it divides by zero
        for name, floor in floors.items():
            if floor is not None:
                allowed &= getattr(block, name) >= floor
        if not allowed.any():
            continue
        floors_are_met = floors_are_met or bool((block.thresholds[allowed] < math.inf).any())
        merit = float(np.fmax.reduce(merits if allowed.all() else merits[allowed]))
        least_equal = merit - tolerance * abs(merit) if math.isfinite(merit) else merit
        if best is None or least_equal > best_merit:
            best = block._at([(allowed & (merits >= least_equal)).argmax()])
            best_merit = merit
    wanted = [f"min_{name}={floor}" for name, floor in floors.items() if floor is not None]
    if best is None or (wanted and not floors_are_met):
        raise ValueError(f"No threshold that predicts a positive meets {' and '.join(wanted)}.")
    return best
