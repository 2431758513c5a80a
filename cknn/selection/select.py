"""`select_k` and its result."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from cknn._inputs.options import as_count
from cknn._progress import progress_bar
from cknn.selection._fold_models import FoldModel, Task
from cknn.selection._folds import leave_one_out, make_folds
from cknn.selection._scoring import Scorer

# A k may be given twice, but an iterator that only repeats itself must be stopped.
_MOST_REPEATS = 10_000


@dataclass(frozen=True, eq=False)
class KSelection:
    """What `select_k` found.

    Attributes
    ----------
    ks : ndarray
        The values of k that were tried.
    scores : ndarray of shape (folds, len(ks))
        With `cv="loo"`, one row.
    mean, std : ndarray
        Of the scores over the folds.
    train_mean : ndarray or None
        The mean score on the training rows, if it was asked for.
    best_k : int
        The k with the highest mean, or the lowest of a loss. Equal means go to the smaller k.
    one_se_k : int
        The largest k whose mean is within one standard error of the best.
    best_estimator : estimator or None
        A copy of the estimator with `best_k`, fitted on all the rows, if `refit` was true.
    """

    ks: np.ndarray
    scores: np.ndarray = field(repr=False)
    mean: np.ndarray
    std: np.ndarray = field(repr=False)
    train_mean: np.ndarray | None = field(repr=False)
    best_k: int
    one_se_k: int
    best_estimator: Any


def select_k(
    estimator: Any,
    X: Any,
    y: Any,
    ks: Iterable[int] | None = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    return_train_score: bool = False,
    refit: bool = True,
    verbose: bool = False,
) -> KSelection:
    """Cross-validate every k from one search a fold. The scores equal those of refitting for each k.

    Parameters
    ----------
    estimator : KNeighborsClassifier, KNeighborsRegressor, or a scikit-learn Pipeline that ends in one
        It is left as it is. A pipeline's earlier steps are fitted inside each fold.
    X, y : as for `fit`
        The rows, and their labels or targets.
    ks : iterable of int, optional
        By default 1 to 3 log2(n_samples), as far as the folds allow; only the odd ones for two classes.
    cv : int, "loo", splitter or iterable of (train, test) row numbers
        A number gives scikit-learn's unshuffled folds, stratified for a classifier. "loo" leaves out each
        row in turn and scores the pooled predictions.
    scoring : str or callable, optional
        A scikit-learn name, or a function `(y_true, y_pred) -> float` for which higher is better.
        By default accuracy, or R² for a regressor. A function whose second parameter is named `y_score`,
        `y_prob` or `y_proba` gets probabilities: the positive class's, or a column for each of more than
        two classes. With one of scikit-learn's losses or errors, such as `log_loss`, the lowest wins.
    pos_label : label, optional
        The class that "precision", "recall", "f1", "average_precision" and "roc_auc" set against the
        rest; by default the label 1. It is passed on to a function that has a parameter of this name.
    groups : array of shape (n_samples,), optional
        Passed to the splitter.
    return_train_score : bool
        Also score each fold's training rows.
    refit : bool
        Fit `best_estimator` on all the rows.
    verbose : bool
        Show a progress bar once the call has lasted a second.

    Returns
    -------
    KSelection
        The scores of each k, the best k, and an estimator fitted with it.

    Examples
    --------
    >>> from cknn import KNeighborsClassifier
    >>> X = [[0], [1], [2], [3], [7], [8], [9], [10]]
    >>> result = select_k(KNeighborsClassifier(), X, list("aaaabbbb"), ks=[1, 3, 7], cv="loo")
    >>> result.mean, result.best_k, result.one_se_k
    (array([1., 1., 0.]), 1, 3)
    """
    task = Task(estimator, X, y)
    if groups is not None and (cv is None or isinstance(cv, str | Integral)):
        raise ValueError(f"cv={cv!r} would ignore groups. Pass a splitter, such as GroupKFold, as cv.")
    wanted = _default_ks(task) if ks is None else _checked_ks(ks, len(task.y))
    scorer = Scorer(scoring, task.classes, pos_label)
    sweep = _Sweep(task, scorer, np.unique(wanted), may_drop_ks=ks is None)
    try:
        if isinstance(cv, str) and cv == "loo":
            sweep.leave_one_out(return_train_score, verbose)
        else:
            sweep.cross_validate(5 if cv is None else cv, groups, return_train_score, verbose)
    except ValueError:
        # A fold numbers its rows afresh. If the fault is in X, this names its true place.
        if not task.has_earlier_steps:
            _fit_to_raise(task)
        raise

    tried = sweep.ks if ks is None else wanted
    places = sweep.ks.searchsorted(tried)
    # Averaging along the last axis rounds as GridSearchCV does, so both find the same best k.
    scores = np.array([row[places] for row in sweep.test_scores]).T.copy()
    mean = scores.mean(axis=1)
    if np.isnan(mean).all():
        raise ValueError("The score is NaN for every k: it is undefined on at least one fold.")
    merit = scorer.sign * mean
    best_k = int(tried[merit == np.nanmax(merit)].min())
    floor = np.nanmax(merit) - sweep.standard_error(best_k)
    train_scores = [row[places] for row in sweep.train_scores]
    return KSelection(
        ks=tried,
        scores=scores.T.copy(),
        mean=mean,
        std=scores.std(axis=1),
        train_mean=np.mean(train_scores, axis=0) if return_train_score else None,
        best_k=best_k,
        one_se_k=int(tried[merit >= floor].max(initial=best_k)),
        best_estimator=task.unfitted(best_k).fit(X, task.y) if refit else None,
    )


class _Sweep:
    """The scores of ascending `ks`, fold by fold. A small fold may drop the last of them."""

    def __init__(self, task: Task, scorer: Scorer, ks: np.ndarray, may_drop_ks: bool) -> None:
        self.ks = ks
        self.test_scores: list[np.ndarray] = []
        self.train_scores: list[np.ndarray] = []
        self._task = task
        self._scorer = scorer
        self._may_drop_ks = may_drop_ks
        self._pooled: np.ndarray | None = None

    def cross_validate(self, cv: Any, groups: Any, with_train: bool, verbose: bool) -> None:
        task = self._task
        folds, n_folds = make_folds(cv, task.X, task.y, groups, None if task.classes is None else task.truth)
        with progress_bar(verbose, n_folds, "fold") as progress:
            for fold, (train, test) in enumerate(folds):
                model = self._fit(train, f"fold {fold}")
                self.test_scores.append(self._score(model, test))
                if with_train:
                    self.train_scores.append(self._score(model, train))
                if progress:
                    progress(1)

    def leave_one_out(self, with_train: bool, verbose: bool) -> None:
        task, output = self._task, self._scorer.output
        whole = self._fit(None, "leave-one-out", n_left_out=1)
        if task.has_earlier_steps:
            # Each row's fold has a scaler, and so distances, of its own.
            predictions = []
            with progress_bar(verbose, len(task.y), "row") as progress:
                for train, test in leave_one_out(len(task.y)):
                    predictions.append(self._fit(train, "leave-one-out").predict(test, self.ks, output))
                    if progress:
                        progress(1)
            self._pooled = np.concatenate([each[:, : len(self.ks)] for each in predictions])
        else:
            self._pooled = whole.predict_left_out(self.ks, output, verbose)
        self.test_scores.append(self._scorer.score_each(task.truth, self._pooled))
        if with_train:
            self.train_scores.append(self._score(whole, None))

    def standard_error(self, k: int) -> float:
        """That of the mean score at k. A single fold gives none, so it is 0."""
        place = self.ks.searchsorted(k)
        if self._pooled is not None:
            return self._scorer.standard_error(self._task.truth, self._pooled[:, place])
        scores = [row[place] for row in self.test_scores]
        return float(np.std(scores, ddof=1)) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0

    def _fit(self, train: np.ndarray | None, fold_name: str, n_left_out: int = 0) -> FoldModel:
        model = FoldModel(self._task, train, int(self.ks[-1]))
        limit = model.n_eligible - n_left_out
        if self._may_drop_ks and limit >= 1:
            self.ks = self.ks[self.ks <= limit]
        if self.ks[-1] > limit:
            raise ValueError(
                f"ks holds k = {self.ks[-1]}, but n_neighbors cannot be above the {limit} training rows "
                f"that can vote in {fold_name}."
            )
        return model

    def _score(self, model: FoldModel, rows: np.ndarray | None) -> np.ndarray:
        truth = self._task.truth if rows is None else self._task.truth[rows]
        return self._scorer.score_each(truth, model.predict(rows, self.ks, self._scorer.output))


def _fit_to_raise(task: Task) -> None:
    try:
        task.unfitted(1).fit(task.X, task.y)
    except ValueError as error:
        raise error from None


def _default_ks(task: Task) -> np.ndarray:
    largest = max(1, math.ceil(3 * math.log2(len(task.y))))
    is_binary = task.classes is not None and len(task.classes) == 2
    return np.arange(1, largest + 1, 2 if is_binary else 1)


def _checked_ks(ks: Iterable[int], n_rows: int) -> np.ndarray:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be an iterable of integers, such as range(1, 31), got {ks!r}.")
    if isinstance(ks, range) and ks:
        _checked_k(max(ks[0], ks[-1]), n_rows)
    counts, distinct = [], set()
    for k in ks:
        counts.append(_checked_k(k, n_rows))
        distinct.add(counts[-1])
        if len(counts) - len(distinct) > _MOST_REPEATS:
            raise ValueError(f"ks repeats its values over {_MOST_REPEATS:,} times. Give each k once.")
    if not counts:
        raise ValueError("ks is empty: give at least one k.")
    return np.array(counts, np.intp)


def _checked_k(k: Any, n_rows: int) -> int:
    count = as_count("ks", k)
    if count > n_rows:
        raise ValueError(f"ks holds k = {count}, but n_neighbors cannot be above the {n_rows} rows of X.")
    return count
