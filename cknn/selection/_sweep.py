"""Take each fold and each search in turn, and gather the candidates' scores."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

from cknn._progress import progress_bar
from cknn.selection._batches import Judge, Ks, Watcher, score_all
from cknn.selection._fold_models import FoldModel, LeftOut, Refitted, Searched
from cknn.selection._folds import Folds, leave_each_out
from cknn.selection._grid import Candidate
from cknn.selection._scoring import Scorer
from cknn.selection._tallies import Wanted
from cknn.selection._task import Cutter, Rows, Task

_JACKKNIFE_PARTS = 20


class Curve:
    """One candidate's scores so far, for each fold of shape (scorers, ks). `train` has one scorer."""

    def __init__(self) -> None:
        self.ks: np.ndarray = np.empty(0, np.intp)
        self.test: list[np.ndarray] = []
        self.train: list[np.ndarray] = []
        self.largest_k = math.inf  # that every fold allows

    def extend(self, ks: np.ndarray, test: list[np.ndarray], train: list[np.ndarray]) -> None:
        """A late fold may have dropped values of k that the earlier ones scored."""
        self.ks = np.concatenate((self.ks, ks))
        for old, new in ((self.test, test), (self.train, train)):
            new = [scores[:, : len(ks)] for scores in new]
            old[:] = [np.hstack(pair) for pair in zip(old, new, strict=True)] if old else new

    def by_fold(self, scorer: int = 0, of_train: bool = False) -> np.ndarray:
        """Of shape (ks, folds). Averaging along the last axis rounds as GridSearchCV does."""
        return np.stack([scores[scorer] for scores in (self.train if of_train else self.test)], axis=1)


class Sweep:
    """A subclass says what the folds are."""

    def __init__(
        self, task: Task, candidates: list[Candidate], scorers: list[Scorer], with_train: bool, verbose: bool
    ) -> None:
        self.curves = {candidate: Curve() for candidate in candidates}
        self._task, self._scorers, self._with_train, self._verbose = task, scorers, with_train, verbose
        needs_estimator = any(scorer.needs_estimator for scorer in scorers)
        searches: dict[tuple, list[Candidate]] = {}
        for candidate in candidates:
            searches.setdefault(candidate.search_key(not needs_estimator), []).append(candidate)
        self._searches = {Cutter(task, sharing[0], needs_estimator): sharing for sharing in searches.values()}

    def run(self, ks: Ks) -> None:
        """Score these ascending ks, which follow those of earlier runs. A small fold drops default ones."""
        self._ks = dict(ks)
        self._test: dict[Candidate, list] = {candidate: [] for candidate in ks}
        self._train: dict[Candidate, list] = {candidate: [] for candidate in ks}
        self._run_folds()
        for candidate, own in self._ks.items():
            self.curves[candidate].extend(own, self._test[candidate], self._train[candidate])

    def standard_error(self, candidate: Candidate, k: int) -> float:
        """That of the first score's mean."""
        raise NotImplementedError

    def _run_folds(self) -> None:
        raise NotImplementedError

    def _each_search(self) -> Iterator[tuple[Cutter, list[Candidate], int]]:
        for cutter, sharing in self._searches.items():
            if sharing := [candidate for candidate in sharing if candidate in self._ks]:
                yield cutter, sharing, max(int(self._ks[candidate][-1]) for candidate in sharing)

    def _limit(self, sharing: list[Candidate], predictor: Searched, fold_name: str) -> bool:
        """Drop the default ks that this fold cannot serve, and say whether there were any."""
        has_dropped = False
        for candidate in sharing:
            curve, is_default = self.curves[candidate], candidate.asked_ks is None
            limit = predictor.largest_k(within_graph=is_default)
            curve.largest_k = min(curve.largest_k, limit)
            ks = self._ks[candidate]
            if is_default and ks[0] <= limit < ks[-1]:
                self._ks[candidate], has_dropped = ks[ks <= limit], True
            elif ks[-1] > limit:
                raise ValueError(
                    f"ks holds k = {ks[-1]}, but n_neighbors cannot be above the {limit} training rows "
                    f"that can vote in {fold_name}."
                )
        return has_dropped

    def _score(
        self,
        sharing: list[Candidate],
        fold: FoldModel,
        predictor: Any,
        rows: Rows,
        of_train: bool = False,
        watch: Watcher | None = None,
    ) -> None:
        ks = {candidate: self._ks[candidate] for candidate in sharing}
        scorers = self._scorers[:1] if of_train else self._scorers
        judges = [Judge(scorer) for scorer in scorers if not scorer.needs_estimator]
        for candidate, found in score_all(self._task, predictor, rows, ks, judges, watch).items():
            lines = iter(found)
            scores = [
                [fold.score_with(scorer.score_estimator, candidate, k, rows) for k in ks[candidate].tolist()]
                if scorer.needs_estimator
                else next(lines)
                for scorer in scorers
            ]
            (self._train if of_train else self._test)[candidate].append(np.array(scores))

    def _score_training_rows(self, sharing: list[Candidate], fold: FoldModel, rows: Rows) -> None:
        if self._with_train:
            self._score(sharing, fold, Searched(fold, fold.queries(rows)), rows, of_train=True)


class FoldSweep(Sweep):
    def __init__(self, folds: Folds, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._folds = folds

    def standard_error(self, candidate: Candidate, k: int) -> float:
        """A single fold gives none, so it is 0."""
        curve = self.curves[candidate]
        scores = curve.by_fold()[curve.ks.searchsorted(k)]
        return float(np.std(scores, ddof=1)) / math.sqrt(len(scores)) if len(scores) > 1 else 0.0

    def _run_folds(self) -> None:
        with progress_bar(self._verbose, self._folds.count, "fold") as progress:
            for number, (train, test) in enumerate(self._folds):
                for cutter, sharing, largest_k in self._each_search():
                    fold = FoldModel(self._task, cutter, train, largest_k)
                    predictor = Searched(fold, fold.queries(test))
                    self._limit(sharing, predictor, f"fold {number}")
                    self._score(sharing, fold, predictor, test)
                    self._score_training_rows(sharing, fold, train)
                if progress:
                    progress(1)


class _KsDropped(Exception):
    """A fit for one row allows fewer neighbours than that on all rows did, as a resampler's may."""


class PooledSweep(Sweep):
    """Leaves out each row, or each of the `groups`, which are codes, and scores all predictions together."""

    def __init__(self, groups: np.ndarray | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        if any(scorer.needs_estimator for scorer in self._scorers):
            raise TypeError(
                "cv='loo' scores pooled predictions, so scoring must be a name, a function (y_true, y_pred) "
                "or made by make_scorer, and not (estimator, X, y)."
            )
        self._groups = groups
        # The best so far, as (rank, candidate, k, predictions), which spares the jackknife a search.
        self._leader: tuple | None = None

    def standard_error(self, candidate: Candidate, k: int) -> float:
        """By the jackknife, which leaves out whole groups if there are any."""
        task, scorer, curve = self._task, self._scorers[0], self.curves[candidate]
        if scorer.is_accuracy and task.weights is None and self._groups is None:
            right = curve.by_fold()[curve.ks.searchsorted(k), 0]  # What leaving out each row comes to.
            return math.sqrt(max(right * (1 - right), 0) / (task.n_rows - 1))
        part_of_row = (np.arange(task.n_rows) if self._groups is None else self._groups) % _JACKKNIFE_PARTS
        judges = [Judge(scorer, part_of_row != part) for part in range(part_of_row.max() + 1)]
        if self._leader is not None and self._leader[1:3] == (candidate, k):
            predictions = self._leader[3]
            predictor: Any = SimpleNamespace(predict=lambda *_: [predictions])
        else:
            cutter = next(cutter for cutter, sharing in self._searches.items() if candidate in sharing)
            predictor = self._fit(cutter, [], k)[2]
        try:
            scores = score_all(task, predictor, None, {candidate: np.array([k], np.intp)}, judges)[candidate]
        except ValueError:  # The score needs a class that lies wholly in one part.
            return 0.0
        return float(np.std(scores)) * math.sqrt(len(judges) - 1)

    def _run_folds(self) -> None:
        for cutter, sharing, largest_k in self._each_search():
            whole, left_out, predictor = self._fit(cutter, sharing, largest_k)
            self._limit(sharing, left_out, "leave-one-out")
            while len(self._test[sharing[0]]) == 0:
                with suppress(_KsDropped):
                    self._score(sharing, whole, predictor, None, watch=self._watch)
            self._score_training_rows(sharing, whole, None)

    def _fit(
        self, cutter: Cutter, sharing: list[Candidate], largest_k: int
    ) -> tuple[FoldModel, LeftOut, Any]:
        task, groups = self._task, self._groups
        is_balanced = any(each.class_weight == "balanced" for each in self._searches[cutter])
        needs_refits = cutter.candidate.earlier_steps or (task.has_outputs and is_balanced)
        whole = FoldModel(
            task, cutter, None, largest_k, **({} if needs_refits or groups is None else {"groups": groups})
        )
        left_out = LeftOut(whole, None if needs_refits else groups, self._verbose)
        if not needs_refits:
            return whole, left_out, left_out

        def fits() -> Iterator[tuple[np.ndarray, Searched]]:
            with progress_bar(self._verbose, task.n_rows, "row") as progress:
                for train, test in leave_each_out(task.n_rows, groups):
                    fold = FoldModel(task, cutter, train, largest_k)
                    searched = Searched(fold, fold.queries(test))
                    if self._limit(sharing, searched, "leave-one-out"):
                        raise _KsDropped
                    yield test, searched
                    if progress:
                        progress(len(test))

        return whole, left_out, Refitted(fits, task.n_rows)

    def _watch(self, wanted: Wanted, scores: np.ndarray, predicted: np.ndarray) -> None:
        losses = -self._scorers[0].sign * scores
        if not np.isnan(losses).all():
            place = np.nanargmin(losses)
            k = int(wanted.ks[place])
            rank = (losses[place], wanted.candidate.order(k))
            if self._leader is None or rank < self._leader[0]:
                self._leader = (rank, wanted.candidate, k, predicted[:, place : place + 1].copy())
