"""`select_k` and its result."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from cknn._inputs.labels import lookalikes_known
from cknn._model.groups import Groups
from cknn.selection._folds import Folds, make_folds
from cknn.selection._grid import Candidate, make_candidates, split_pipeline
from cknn.selection._scoring import Scorer, make_scorers
from cknn.selection._sweep import FoldSweep, PooledSweep, Sweep
from cknn.selection._task import Task

# Where no neighbour helps, the best k is the number of rows, and reaching that would take n² time.
_LARGEST_DEFAULT_K = 5000
# Each further run reaches four times as far, so all the earlier ones together search less than the last.
_FURTHER_KS = 4 ** (np.arange(1, 9) / 8)


@dataclass(frozen=True, eq=False)
class KSelection:
    """What `select_k` found. With a grid, the arrays and both choices of k are the best candidate's.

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
        A copy of the estimator with `best_params`, fitted on all the rows, if `refit` was true.
    best_params : dict
        `n_neighbors` and the grid's parameters, under the names that `set_params` takes.
    score_name : str
        The name of the score that decided.
    """

    ks: np.ndarray
    scores: np.ndarray = field(repr=False)
    mean: np.ndarray
    std: np.ndarray = field(repr=False)
    train_mean: np.ndarray | None = field(repr=False)
    best_k: int
    one_se_k: int
    best_estimator: Any
    best_params: dict[str, Any]
    score_name: str = field(repr=False)
    _k_name: str = field(init=False, repr=False)
    _columns: dict[str, Any] = field(init=False, repr=False)
    # For each further candidate, the better ones first: its parameters other than k, its ks and its means.
    _rivals: list[tuple[dict[str, Any], np.ndarray, np.ndarray]] = field(init=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Every candidate at every k, as columns that `pd.DataFrame` and `pl.DataFrame` read.

        Returns
        -------
        dict
            A column for each parameter, "mean" and "std" of the score that decided, "mean_<name>" for each
            further score, and "train_mean" if it was asked for. The lines are in `GridSearchCV`'s order.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
        >>> select_k(KNeighborsClassifier(), X, y, ks=[1, 5], cv="loo").to_dict()
        {'n_neighbors': array([1, 5]), 'mean': array([1., 0.]), 'std': array([0., 0.])}
        """
        return {name: copy.copy(column) for name, column in self._columns.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "best_params" not in state:  # It was stored before there were grids.
            k_name = split_pipeline(state["best_estimator"])[2] + "n_neighbors"
            columns = {k_name: state["ks"], **{name: state[name] for name in ("mean", "std", "train_mean")}}
            vars(self).update(
                best_params={k_name: state["best_k"]},
                score_name="score",
                _k_name=k_name,
                _columns={name: column for name, column in columns.items() if column is not None},
                _rivals=[],
            )
        vars(self).update(state)


def select_k(
    estimator: Any,
    X: Any,
    y: Any,
    ks: Iterable[int] | None = None,
    *,
    param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    cv: Any = 5,
    scoring: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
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
        By default 1 to 3 log2(n_samples), and then ever more widely spaced while the best is in the upper
        half, as far as the folds allow and up to 5,000. For two classes, only odd ones.
    param_grid : dict of lists, or a list of such dicts, optional
        Other parameters to tune, as in scikit-learn's `GridSearchCV`. Candidates that differ only in the
        vote share one search.
    cv : int, "loo", splitter or iterable of (train, test) row numbers
        A number gives scikit-learn's unshuffled folds, stratified for a classifier. "loo" leaves out each
        row in turn, or with `groups` its whole group, and scores the pooled predictions.
    scoring : str, callable, or a list or dict of these, optional
        A scikit-learn name or scorer, or a function `(y_true, y_pred) -> float` for which higher is better.
        Of several, the first decides.
        By default accuracy, or R² for a regressor. A function whose second parameter is named `y_score`,
        `y_prob` or `y_proba` gets probabilities: the positive class's, or a column for each of more than
        two classes. With one of scikit-learn's losses or errors, such as `log_loss`, the lowest wins.
    pos_label : label, optional
        The class that "precision", "recall", "f1", "average_precision" and "roc_auc" set against the
        rest; by default the label 1. It is passed on to a function that has a parameter of this name.
    groups : array of shape (n_samples,), optional
        For the splitter, or for "loo".
    sample_weight : array of shape (n_samples,), optional
        Weighs each row's vote, and its part in the scores.
    return_train_score : bool
        Also score each fold's training rows.
    refit : bool
        Fit `best_estimator` on all the rows.
    verbose : bool
        Show a progress bar once the call has lasted a second.

    Returns
    -------
    KSelection
        The scores of each k, the best k and parameters, and an estimator fitted with it.

    Examples
    --------
    >>> from cknn import KNeighborsClassifier
    >>> X = [[0], [1], [2], [3], [7], [8], [9], [10]]
    >>> result = select_k(KNeighborsClassifier(), X, list("aaaabbbb"), ks=[1, 3, 7], cv="loo")
    >>> result.mean, result.best_k, result.one_se_k
    (array([1., 1., 0.]), 1, 3)
    """
    task = Task(estimator, X, y, sample_weight)
    candidates = make_candidates(estimator, param_grid, ks, task.n_rows)
    scorers = make_scorers(scoring, task, pos_label)
    with lookalikes_known():
        sweep = _sweep_for(
            5 if cv is None else cv, groups, task, candidates, scorers, return_train_score, verbose
        )
        try:
            best, best_k = _find_best(sweep, task, scorers[0])
        except ValueError:
            _name_true_row(task, candidates[0])
            raise
        curve = sweep.curves[best]
        tried, places = _as_asked(sweep, best)
        scores = curve.by_fold()[places]
        mean = scores.mean(axis=1)
        merit = scorers[0].sign * mean
        floor = np.nanmax(merit) - sweep.standard_error(best, best_k)
        result = KSelection(
            ks=tried,
            scores=scores.T.copy(),
            mean=mean,
            std=scores.std(axis=1),
            train_mean=curve.by_fold(of_train=True)[places].mean(axis=1) if return_train_score else None,
            best_k=best_k,
            one_se_k=int(tried[merit >= floor].max(initial=best_k)),
            best_estimator=task.fit(best, best.unfitted(best_k), X) if refit else None,
            best_params=best.params_with(best_k),
            score_name=scorers[0].title,
        )
        vars(result).update(
            _k_name=best.k_name,
            _columns=_columns_of(sweep, scorers, return_train_score),
            _rivals=[
                (rival.params, sweep.curves[rival].ks, sweep.curves[rival].by_fold().mean(axis=1))
                for rival, _ in _ranked(sweep, scorers[0])[1:]
            ],
        )
        return result


def _sweep_for(cv: Any, groups: Any, task: Task, candidates: list[Candidate], *rest: Any) -> Sweep:
    if isinstance(cv, str) and cv == "loo":
        if groups is not None:
            groups = Groups.empty().appended(groups, task.n_rows).codes
        return PooledSweep(groups, task, candidates, *rest)
    if groups is not None and isinstance(cv, Integral):
        raise ValueError(
            f"cv={cv!r} would ignore groups. Pass 'loo' or a splitter, such as GroupKFold, as cv."
        )
    pairs, count = make_folds(cv, task.X, task.y, groups, None if task.classes is None else task.truth)
    repeats = any(candidate.asked_ks is None for candidate in candidates)
    return FoldSweep(Folds(pairs, count, task.n_rows, repeats), task, candidates, *rest)


def _find_best(sweep: Sweep, task: Task, scorer: Scorer) -> tuple[Candidate, int]:
    """Score the ks that were asked for, or the default ones for as long as the best is near their end."""
    is_binary = task.classes is not None and len(task.classes) == 2
    first = np.arange(1, max(1, math.ceil(3 * math.log2(task.n_rows))) + 1, 2 if is_binary else 1)
    ks = {each: first if each.asked_ks is None else np.unique(each.asked_ks) for each in sweep.curves}
    while True:
        sweep.run(ks)
        best, best_k = _ranked(sweep, scorer)[0]
        if best.asked_ks is not None or 2 * best_k <= sweep.curves[best].ks[-1]:
            return best, best_k
        ks = {}
        for candidate, curve in sweep.curves.items():
            limit = min(curve.largest_k, _LARGEST_DEFAULT_K)
            further = np.minimum(np.ceil(curve.ks[-1] * _FURTHER_KS), limit).astype(np.intp)
            further = np.unique((further - 1) | 1 if is_binary else further)
            if candidate.asked_ks is None and further[-1] > curve.ks[-1]:
                ks[candidate] = further[further > curve.ks[-1]]
        if best not in ks:
            return best, best_k


def _ranked(sweep: Sweep, scorer: Scorer) -> list[tuple[Candidate, int]]:
    """The candidates that have a score, from the best, each with its best k."""
    ranked = []
    for candidate, curve in sweep.curves.items():
        losses = -scorer.sign * curve.by_fold().mean(axis=1)
        if not np.isnan(losses).all():
            k = int(curve.ks[np.nanargmin(losses)])
            ranked.append((np.nanmin(losses), candidate.order(k), candidate, k))
    if not ranked:
        raise ValueError("The score is NaN for every k: it is undefined on at least one fold.")
    return [each[2:] for each in sorted(ranked, key=lambda each: each[:2])]


def _name_true_row(task: Task, candidate: Candidate) -> None:
    """A fold numbers its rows afresh. If the fault is in X, this raises with its true place."""
    if not candidate.earlier_steps:
        try:
            task.fit(candidate, candidate.unfitted(1), task.X)
        except ValueError as error:
            raise error from None


def _as_asked(sweep: Sweep, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
    """Its ks in the user's order, and their places on its curve."""
    ks = sweep.curves[candidate].ks
    tried = ks if candidate.asked_ks is None else candidate.asked_ks
    return tried, ks.searchsorted(tried)


def _columns_of(sweep: Sweep, scorers: list[Scorer], with_train: bool) -> dict[str, Any]:
    keys: list[tuple] = []
    params: list[dict] = []
    scores = []
    for candidate, curve in sweep.curves.items():
        tried, places = _as_asked(sweep, candidate)
        keys += map(candidate.order, range(len(tried)))
        params += map(candidate.params_with, tried.tolist())
        own = {"mean": curve.by_fold().mean(axis=1), "std": curve.by_fold().std(axis=1)}
        for number, scorer in enumerate(scorers[1:], 1):
            own[f"mean_{scorer.title}"] = curve.by_fold(number).mean(axis=1)
        if with_train:
            own["train_mean"] = curve.by_fold(of_train=True).mean(axis=1)
        scores.append({name: values[places] for name, values in own.items()})
    order = sorted(range(len(keys)), key=keys.__getitem__)
    names = sorted({name for line in params for name in line})
    return {
        **{name: _as_column([params[line].get(name) for line in order]) for name in names},
        **{name: np.concatenate([own[name] for own in scores])[order] for name in scores[0]},
    }


def _as_column(values: list) -> Any:
    """Of one type, as polars needs. So beside a text, any other value is given as text."""
    present = [value for value in values if value is not None]
    if all(isinstance(value, Real | np.bool_) for value in present):
        numbers = np.array(present)
        each = iter(numbers.tolist())
        return (
            numbers
            if len(present) == len(values)
            else [None if value is None else next(each) for value in values]
        )
    if not any(isinstance(value, str) for value in present):
        return np.fromiter(values, object, len(values))
    return [value if value is None or isinstance(value, str) else repr(value) for value in values]
