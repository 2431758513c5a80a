"""From labels and one score a row to a checked `Ranking`."""

from typing import Any

import numpy as np

from cknn._inputs._checks import is_float64_vector
from cknn._inputs.labels import listed, number_labels, plain_array, warn_of_lookalikes
from cknn._inputs.vectors import as_float64, as_reals, as_unchecked_weights, as_weights, check_finite
from cknn.metrics._checks import check_total_weight, locate_pos_label, refuse_empty, refuse_lengths
from cknn.metrics._labels.pair_counts import as_zero_one
from cknn.metrics._ranked.ranking import Ranking

NAMES = ("y_true", "y_score")
_IMPLY_POSITIVE_ONE = ([0, 1], [-1, 1], [0], [1], [-1])

# What turns a ranking's float64 thresholds back into the scores as they came: None if those were float64,
# their dtype if they were widened, or their distinct values if ranks stood in for them.
ScoreForm = np.dtype | np.ndarray | None


class TrueLabels:
    """The true labels, ready to be split into one class and the rest."""

    def __init__(self, y_true: Any) -> None:
        self.classes, self._numbers, self._class_of_number = number_labels(y_true, "y_true")
        if not len(self.classes):
            refuse_empty(NAMES)
        warn_of_lookalikes(self.classes, "y_true")

    def codes(self) -> np.ndarray:
        return self._class_of_number[self._numbers]

    def is_class(self, position: int) -> np.ndarray:
        """Which rows have the class at this position; none if it is -1."""
        return self._numbers == (self._class_of_number.tolist().index(position) if position >= 0 else -1)


def positive_rows(y_true: Any, pos_label: Any) -> np.ndarray:
    """Which rows are positive. Without a `pos_label`, labels must be 0 and 1, or -1 and 1."""
    is_positive = zero_one_rows(y_true, pos_label)
    if is_positive is not None:
        return is_positive
    truth = TrueLabels(y_true)
    if pos_label is None:
        if len(truth.classes) > 2:
            raise ValueError(
                "multiclass format is not supported: give pos_label to set one class against the rest. "
                f"The labels are {listed(truth.classes)}."
            )
        if truth.classes.tolist() not in _IMPLY_POSITIVE_ONE:
            raise ValueError(
                f"y_true takes value in {{{listed(truth.classes)}}} and pos_label is not "
                "specified: either make y_true take value in {0, 1} or {-1, 1} or pass pos_label explicitly."
            )
        pos_label = 1
    return truth.is_class(locate_pos_label(pos_label, truth.classes))


def zero_one_rows(y_true: Any, pos_label: Any) -> np.ndarray | None:
    """`positive_rows` for the usual case, an array of 0 and 1 where 1 is positive; otherwise None."""
    if pos_label is None or (isinstance(pos_label, int) and pos_label == 1):
        return as_zero_one(y_true if type(y_true) is np.ndarray else plain_array(y_true))
    return None


def rank(is_positive: np.ndarray, y_score: Any, sample_weight: Any) -> tuple[Ranking, ScoreForm]:
    """Check the scores and weights, and rank the rows."""
    n_rows = len(is_positive)
    scores, form = (y_score, None) if is_float64_vector(y_score, n_rows) else _read_scores(y_score, n_rows)
    weights = None if sample_weight is None else as_unchecked_weights(sample_weight, n_rows)
    ranking = Ranking(is_positive, scores, weights)
    if not ranking.is_valid:  # one of these raises, naming the row
        check_finite(scores, "y_score")
        as_weights(weights, n_rows)
    if weights is not None:
        check_total_weight(ranking.positives + ranking.negatives)
    return ranking, form


def ranking_of(is_positive: np.ndarray, y_score: Any, sample_weight: Any = None) -> Ranking:
    return rank(is_positive, y_score, sample_weight)[0]


def as_given(thresholds: np.ndarray, form: ScoreForm) -> np.ndarray:
    """Finite thresholds from a ranking, in the scores' own dtype."""
    if form is None:
        return thresholds
    return form[thresholds.astype(np.intp)] if isinstance(form, np.ndarray) else thresholds.astype(form)


def as_floats(thresholds: np.ndarray, form: ScoreForm) -> np.ndarray:
    """Thresholds from a ranking, infinity among them, as float64 scores. Works in place."""
    if isinstance(form, np.ndarray):
        is_finite = np.isfinite(thresholds)
        thresholds[is_finite] = as_given(thresholds[is_finite], form)
    return thresholds


def _read_scores(y_score: Any, n_rows: int) -> tuple[np.ndarray, ScoreForm]:
    """Float scores and the dtype they came in; or, if float64 would round them, their ranks and values."""
    scores = as_reals(y_score, "y_score")
    if scores.ndim == 0:
        raise ValueError("y_score should be a 1d array with one score a row, but is a single value.")
    if scores.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"y_score should be a 1d array, got an array of shape {scores.shape} instead. "
            "From predict_proba, pass the column of the positive class."
        )
    scores = scores.reshape(-1)
    if len(scores) != n_rows:
        refuse_lengths(NAMES, n_rows, len(scores))
    if _float64_would_round(scores):
        check_finite(scores, "y_score")
        values, ranks = np.unique(scores, return_inverse=True)
        return as_float64(ranks), values
    form = None if scores.dtype == np.float64 else scores.dtype.newbyteorder("=")
    is_readable = scores.dtype in (np.float32, np.float64) and scores.flags.aligned
    return scores if is_readable else as_float64(scores), form


def _float64_would_round(scores: np.ndarray) -> bool:
    if scores.dtype.kind == "f":
        return scores.itemsize > 8
    return scores.itemsize == 8 and max(-int(scores.min()), int(scores.max())) > 2**53
