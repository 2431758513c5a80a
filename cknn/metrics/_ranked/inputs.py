"""From the positive rows and one score a row to a checked `Ranking`."""

from typing import Any

import numpy as np

from cknn._inputs._checks import is_float64_vector
from cknn._inputs.vectors import as_float64, as_reals, as_unchecked_weights, as_weights, check_finite
from cknn.metrics._checks import check_total_weight, refuse_lengths
from cknn.metrics._ranked.ranking import Ranking
from cknn.metrics._truth import NAMES

# What turns a ranking's float64 thresholds back into the scores as they came: None if those were float64,
# their dtype if they were widened, or their distinct values if ranks stood in for them.
ScoreForm = np.dtype | np.ndarray | None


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
    if float64_would_round(scores):
        check_finite(scores, "y_score")
        values, ranks = np.unique(scores, return_inverse=True)
        return as_float64(ranks), values
    form = None if scores.dtype == np.float64 else scores.dtype.newbyteorder("=")
    is_readable = scores.dtype in (np.float32, np.float64) and scores.flags.aligned
    return scores if is_readable else as_float64(scores), form


def float64_would_round(scores: np.ndarray) -> bool:
    if scores.dtype.kind == "f":
        return scores.itemsize > 8
    return scores.itemsize == 8 and max(-int(scores.min()), int(scores.max())) > 2**53
