"""Fit the candidates that share a search on some rows, and predict others at every k."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from cknn._estimator.base import model_of
from cknn._inputs.labels import unite_classes
from cknn._inputs.sparse import SparseRows
from cknn._model.filters import Filters
from cknn._search.query.lists import NeighbourLists
from cknn._vote.vote import Output
from cknn.selection._grid import VOTE_RULES, Candidate, split_pipeline
from cknn.selection._tallies import OutputsTally, RebalancedTally, Rebalancing, Wanted, counted_from
from cknn.selection._task import Cutter, Rows, Task, at_rows


class FoldModel:
    """The first of some candidates that find the same neighbours, fitted on the rows `train`."""

    def __init__(self, task: Task, cutter: Cutter, train: Rows, largest_k: int, **more: Any) -> None:
        self.task = task
        self._cutter, self._train = cutter, train
        self._fitted = cutter.fitted(train, largest_k, **more)
        self._earlier_steps, self.final, _ = split_pipeline(self._fitted)
        self.model = model_of(self.final)
        self._columns = {id(cutter.candidate.class_weight): self.model.columns}

    def queries(self, rows: Rows) -> Any:
        X = self._cutter.rows_of(rows, self._train)
        for step in self._earlier_steps:
            X = X if hasattr(step, "fit_resample") else step.transform(X)  # A resampler acts in `fit` alone.
        return self.model.read_queries(X, self.final)

    def columns_of(self, candidate: Candidate) -> Any:
        """The labels, under this candidate's class weights."""
        key, model = id(candidate.class_weight), self.model
        if key not in self._columns:
            settings = {**model.settings, "class_weight": candidate.class_weight}
            columns = type(model.columns).from_state(model.columns.state(), settings, model.index.n_rows)
            columns.check_complete()
            self._columns[key] = columns
        return self._columns[key]

    def score_with(self, scorer: Callable, candidate: Candidate, k: int, rows: Rows) -> Any:
        """Call a scorer that wants the estimator itself, which then searches for this k alone."""
        self.final.set_params(
            n_neighbors=k,
            **{name: value for name, value in vars(candidate.rules).items() if name in VOTE_RULES},
        )
        X, y = self._cutter.rows_of(rows, self._train), at_rows(self.task.y, rows)
        return scorer(self._fitted, X, y.copy(), at_rows(self.task.weights, rows))

    def over_all_classes(self, predicted: np.ndarray, output: Output) -> np.ndarray:
        """Renumber the classes, if these training rows lack some of the task's."""
        classes = self.task.classes
        if classes is None or len(self.final.classes_) == len(classes):
            return predicted
        places = unite_classes(classes, self.final.classes_, ("y", "a fold"))[2]
        if output == Output.CODES:
            return places.astype(np.min_scalar_type(len(classes)))[predicted]
        shares = np.zeros((*predicted.shape[:2], len(classes)))
        shares[..., places] = predicted
        return shares


class Searched:
    """Predicts some rows from one fitted model."""

    def __init__(self, fold: FoldModel, table: Any, verbose: bool = False) -> None:
        self._fold, self._table, self._verbose = fold, table, verbose
        self._held: tuple[slice, list[NeighbourLists]] | None = None

    def largest_k(self, within_graph: bool) -> int:
        model = self._fold.model
        if not (within_graph and model.index.metric.reads_row_numbers):
            return model.n_eligible
        graph = model.index.rows() if self._table is None and model.index.is_sparse else self._table
        return int(self._count_stored(graph).min()) if isinstance(graph, SparseRows) else model.n_eligible

    def hold(self, wanted: list[Wanted], span: slice) -> None:
        """Search now, and keep the lists for the next calls of `predict` on this span."""
        self._held = (span, [])
        self._search(wanted, span, self._held[1].append)

    def predict(self, wanted: list[Wanted], span: slice) -> list[np.ndarray]:
        tallies = [self._tally(each, span) for each in wanted]

        def count(lists: NeighbourLists) -> None:
            for tally in tallies:
                tally.count(lists)

        if self._held is not None and self._held[0] is span:
            for lists in self._held[1]:
                count(lists)
        else:
            self._held = None
            self._search(wanted, span, count)
        pairs = zip(tallies, wanted, strict=True)
        return [self._fold.over_all_classes(tally.result(), each.output) for tally, each in pairs]

    def _tally(self, wanted: Wanted, span: slice) -> Any:
        columns, n_queries = self._fold.columns_of(wanted.candidate), span.stop - span.start
        if self._fold.task.has_outputs:
            return OutputsTally(wanted, columns, n_queries)
        return wanted.vote(columns.voters, n_queries)

    def _search(self, wanted: list[Wanted], span: slice, count: Callable[[NeighbourLists], None]) -> None:
        model, n_jobs = self._fold.model, self._fold.final.n_jobs
        wants_ties = any(each.candidate.rules.include_ties for each in wanted)
        depth = max(int(each.ks[-1]) for each in wanted) + wants_ties
        filters = self._filters()
        if span.stop - span.start == model.count_queries(self._table):
            weigh = any(callable(each.candidate.rules.weights) for each in wanted) or None
            vote: Any = SimpleNamespace(depth=depth, include_ties=wants_ties, weigh=weigh, count=count)
            filtered: Any = filters and SimpleNamespace(filters=filters, begin=lambda *_: count)
            model.count_votes(self._table, vote, n_jobs, self._verbose, filtered)
        else:
            request = model.request(depth, self._table, filters, n_jobs, self._verbose, wants_ties)
            numbers = range(span.start, span.stop)
            model.index.search(
                self._table, request, lambda lists: count(counted_from(lists, span.start)), numbers
            )

    def _filters(self) -> Filters | None:
        return None

    def _count_stored(self, graph: SparseRows) -> np.ndarray:
        rows, excluded = graph.row_of_each_entry(), self._fold.model.excluded
        may_vote = self._may_meet(rows, graph.indices)
        if excluded is not None:
            may_vote &= excluded[graph.indices] == 0
        return np.bincount(rows[may_vote], minlength=len(graph))

    def _may_meet(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows), bool)


class LeftOut(Searched):
    """Predicts each training row as a fit without it would, or without its whole group."""

    def __init__(self, fold: FoldModel, groups: np.ndarray | None, verbose: bool) -> None:
        super().__init__(fold, None, verbose)
        self._groups = groups

    def largest_k(self, within_graph: bool) -> int:
        model, groups = self._fold.model, self._groups
        may_vote = slice(None) if model.excluded is None else model.excluded == 0
        n_left_out = 1 if groups is None else int(np.bincount(groups[may_vote]).max())
        return min(super().largest_k(within_graph), model.n_eligible - n_left_out)

    def _filters(self) -> Filters | None:
        return None if self._groups is None else Filters(other_group=self._groups)

    @cached_property
    def _rebalancing(self) -> Rebalancing:
        return Rebalancing(self._fold.task.truth, self._fold.task.weights, self._groups)

    def _tally(self, wanted: Wanted, span: slice) -> Any:
        if wanted.candidate.class_weight == "balanced":
            return RebalancedTally(wanted, self._fold.model.columns.voters, self._rebalancing, span)
        return super()._tally(wanted, span)

    def _may_meet(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return queries != rows if self._groups is None else self._groups[queries] != self._groups[rows]


class Refitted:
    """As `LeftOut`, by a fit for each row or group. Each then has its own scaler, and so distances."""

    def __init__(self, fits: Callable[[], Iterator[tuple[np.ndarray, Searched]]], n_rows: int) -> None:
        self._fits, self._n_rows = fits, n_rows

    def predict(self, wanted: list[Wanted], span: slice) -> list[np.ndarray]:
        pooled: list[np.ndarray] = []
        for rows, searched in self._fits():
            pieces = searched.predict(wanted, slice(0, len(rows)))
            pooled = pooled or [np.empty((self._n_rows, *each.shape[1:]), each.dtype) for each in pieces]
            for whole, piece in zip(pooled, pieces, strict=True):
                whole[rows] = piece
        return pooled
