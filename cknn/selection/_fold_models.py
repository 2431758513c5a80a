"""Fit an estimator or a pipeline on some rows, and predict others at every k."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sized
from types import SimpleNamespace
from typing import Any

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.voting import VotingBase
from cknn._inputs.labels import merge_classes
from cknn._inputs.rounding import check_rounding
from cknn._inputs.sparse import SparseRows, is_sparse
from cknn._inputs.tables import as_table
from cknn._model.labels import balanced_weights, read_labels
from cknn._model.targets import read_targets
from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output, Vote
from cknn._vote.voters import Voters
from cknn.distances._resolve import ordered_params, record_of
from cknn.neighbors.classifier import KNeighborsClassifier

Rows = np.ndarray | None  # None is all of them


class Task:
    """An estimator with its data. `truth` is the class codes, or for a regressor `y` itself."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self._estimator = estimator
        earlier_steps, final = split_pipeline(estimator)
        if not isinstance(final, VotingBase):
            raise TypeError(
                "estimator must be cknn's KNeighborsClassifier or KNeighborsRegressor, "
                f"or a Pipeline that ends in one; got {final!r} from {type(final).__module__}."
            )
        self.has_earlier_steps = bool(earlier_steps)
        self._is_precomputed = (
            _is_pairwise(estimator) if earlier_steps else record_of(final.metric).is_precomputed
        )
        # Earlier steps may take what is no table of numbers, such as text.
        self._keeps_x_as_given = self.has_earlier_steps and not self._is_precomputed
        self.X = X
        self._names = None
        self._table = X.tocsr() if self._keeps_x_as_given and is_sparse(X) else X
        if not self._keeps_x_as_given:
            table, self._names = as_table(X)
            check_rounding(X, table, self._names)
            self._table = table.to_scipy() if isinstance(table, SparseRows) else table[:]
        n_rows = _count_rows(self._table)
        if self._is_precomputed and self._table.shape[1] != n_rows:
            raise ValueError(f"Precomputed matrix must be square, but X has shape {self._table.shape}.")
        self.classes: np.ndarray | None = None
        if isinstance(final, KNeighborsClassifier):
            self.classes, self.truth = read_labels(y, n_rows)
            self.y = self.classes.take(self.truth)
        else:
            self.y = self.truth = read_targets(y, n_rows)

    def unfitted(self, k: int) -> Any:
        """A fresh copy of the estimator, with this number of neighbours."""
        if isinstance(self._estimator, VotingBase):
            model = type(self._estimator)(**self._estimator.get_params(deep=False))
        else:
            from sklearn.base import clone

            model = clone(self._estimator)
        split_pipeline(model)[1].n_neighbors = k
        return model

    def for_folds(self, k: int) -> Any:
        """`unfitted`, for rows of X that have lost their column names."""
        model = self.unfitted(k)
        if self._names:
            final = split_pipeline(model)[1]
            final.metric_params = ordered_params(final.metric, final.metric_params, self._names)
        return model

    def rows_of(self, rows: Rows, train: Rows) -> Any:
        """These rows of X, as a model fitted on `train` takes them."""
        if rows is None:
            return self._table
        if self._keeps_x_as_given:
            from sklearn.utils import _safe_indexing

            return _safe_indexing(self._table, rows)
        table = self._table
        taken = table[rows] if is_sparse(table) or not table.flags.c_contiguous else table.take(rows, axis=0)
        return taken[:, train] if self._is_precomputed else taken


class FoldModel:
    """A copy of the task's estimator, fitted on the rows `train`."""

    def __init__(self, task: Task, train: Rows, largest_k: int) -> None:
        model = task.for_folds(largest_k).fit(
            task.rows_of(train, train), task.y if train is None else task.y[train]
        )
        self._task = task
        self._train = train
        self._earlier_steps, self._estimator = split_pipeline(model)
        self._model = model_of(self._estimator)
        self.n_eligible: int = self._model.n_eligible

    def predict(self, rows: Rows, ks: np.ndarray, output: Output) -> np.ndarray:
        """The predictions for these rows, with k on the second axis."""
        X = self._task.rows_of(rows, self._train)
        for step in self._earlier_steps:
            X = X if hasattr(step, "fit_resample") else step.transform(X)  # A resampler acts in `fit` alone.
        table: Any = self._model.read_queries(X, self._estimator)
        vote = self._new_vote(self._model.columns.voters, output, len(table), ks)
        self._model.count_votes(table, vote, self._estimator.n_jobs, False)
        return self._over_all_classes(vote.result(), output)

    def predict_left_out(self, ks: np.ndarray, output: Output, verbose: bool) -> np.ndarray:
        """For each training row, what a fit on the other rows would predict."""
        voters = self._model.columns.voters
        vote: Any = self._new_vote(voters, output, len(self._task.y), ks)
        if self._model.settings.get("class_weight") == "balanced":
            vote = _RebalancedVote(
                vote, voters, lambda voters, size: self._new_vote(voters, output, size, ks)
            )
        self._model.count_votes(None, vote, self._estimator.n_jobs, verbose)
        return vote.result()

    def _new_vote(self, voters: Voters, output: Output, n_queries: int, ks: np.ndarray) -> Vote:
        rules = self._estimator
        return Vote(voters, output, n_queries, ks, rules.weights, rules.tie_break, rules.include_ties)

    def _over_all_classes(self, predicted: np.ndarray, output: Output) -> np.ndarray:
        """Renumber the classes, if these training rows lack some of the task's."""
        classes = self._task.classes
        if classes is None or len(self._estimator.classes_) == len(classes):
            return predicted
        places = merge_classes(classes, self._estimator.classes_)[2]
        if output == Output.CODES:
            return places.astype(np.min_scalar_type(len(classes)))[predicted]
        shares = np.zeros((*predicted.shape[:2], len(classes)))
        shares[..., places] = predicted
        return shares


class _RebalancedVote:
    """A leave-one-out vote for class_weight="balanced", where the row left out changes its class's weight."""

    def __init__(self, whole: Vote, voters: Voters, new_vote: Callable[[Voters, int], Vote]) -> None:
        self.depth, self.weigh, self.include_ties = whole.depth, whole.weigh, whole.include_ties
        self.result = whole.result
        self._voters = voters
        self._new_vote = new_vote
        self._sizes = np.bincount(voters.codes).astype(np.float64)

    def count(self, lists: NeighbourLists) -> None:
        numbers = np.arange(len(lists)) if lists.numbers is None else lists.numbers
        own_classes = self._voters.codes[numbers]
        for own_class in np.unique(own_classes):
            self._count_class(own_class, lists, np.flatnonzero(own_classes == own_class), numbers)

    def _count_class(self, own: int, lists: NeighbourLists, lines: np.ndarray, numbers: np.ndarray) -> None:
        sizes = self._sizes.copy()
        sizes[own] -= 1
        voters = Voters(
            classes=self._voters.classes, codes=self._voters.codes, class_weights=balanced_weights(sizes)
        )
        vote = self._new_vote(voters, len(lines))
        source = SimpleNamespace(further_ties=lambda which, *rest: lists.further_ties(lines[which], *rest))
        vote.count(NeighbourLists(lists.distances[lines], lists.rows[lines], source=source))
        self.result()[numbers[lines]] = vote.result()


def _is_pairwise(pipeline: Any) -> bool:
    """Whether its first step takes a column for each training row, as a precomputed kernel has."""
    from sklearn.utils import get_tags

    return get_tags(pipeline).input_tags.pairwise


def _count_rows(X: Any) -> int:
    shape = getattr(X, "shape", None)
    if not shape and not isinstance(X, Sized):
        raise TypeError(f"X must be an array, a list or a data frame, got {type(X).__name__}.")
    n_rows = shape[0] if shape else len(X)
    if n_rows == 0:
        raise ValueError("X is empty: 0 sample(s) while a minimum of 1 is required.")
    return n_rows


def split_pipeline(estimator: Any) -> tuple[list, Any]:
    """The transformers that come first, and the final estimator."""
    # A program that has not loaded this module holds no Pipeline.
    module = sys.modules.get("sklearn.pipeline")
    earlier_steps = []
    while module is not None and isinstance(estimator, module.Pipeline):
        *steps, estimator = (step for _, step in estimator.steps)
        earlier_steps += [step for step in steps if step is not None and not isinstance(step, str)]
    return earlier_steps, estimator
