"""The data that is cross-validated, read once and cut into folds."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from cknn._inputs.names import FeatureNames
from cknn._inputs.rounding import check_rounding
from cknn._inputs.sparse import SparseRows, is_sparse
from cknn._inputs.tables import as_table
from cknn._inputs.vectors import as_weights
from cknn._model.columns import check_length
from cknn._model.labels import read_labels
from cknn._model.outputs import count_outputs, encode_outputs
from cknn._model.targets import read_targets
from cknn._vote.outputs import common_type
from cknn.distances._resolve import ordered_params, record_of
from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.selection._grid import Candidate, check_final_step, split_pipeline

Rows = np.ndarray | None  # None is all of them


class Task:
    """With one label a row there are `classes`, and `truth` is their codes. Otherwise `truth` is `y`."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        final = split_pipeline(estimator)[1]
        check_final_step(final)
        self.X = X
        self.is_classifier = isinstance(final, KNeighborsClassifier)
        self.n_rows = _count_rows(X)
        self.weights = as_weights(sample_weight, self.n_rows)
        self.classes: np.ndarray | None = None
        if not self.is_classifier:
            self.y = self.truth = read_targets(y, self.n_rows)
        elif count_outputs(y) > 1:
            self.y = self.truth = _read_outputs(y, self.n_rows)
        else:
            self.classes, self.truth = read_labels(y.toarray() if is_sparse(y) else y, self.n_rows)
            self.y = self.classes.take(self.truth)
        self.has_outputs = self.is_classifier and self.classes is None

    def fit(self, candidate: Candidate, model: Any, X: Any, rows: Rows = None, **more: Any) -> Any:
        """Fit on X, which stands for these rows. The weights are for the vote, and for no earlier step."""
        if isinstance(candidate.rules, KNeighborsClassifier) != self.is_classifier:
            raise TypeError("param_grid cannot turn a classifier into a regressor, nor the reverse.")
        if self.weights is not None:
            more["sample_weight"] = at_rows(self.weights, rows)
        y = at_rows(self.y, rows)
        if not (more and candidate.prefix):
            return model.fit(X, y, **more)
        from sklearn import config_context

        with config_context(enable_metadata_routing=False):
            return model.fit(X, y, **{candidate.prefix + name: value for name, value in more.items()})

    @cached_property
    def as_numbers(self) -> tuple[Any, FeatureNames]:
        table, names = as_table(self.X)
        check_rounding(self.X, table, names)
        return table.to_scipy() if isinstance(table, SparseRows) else table[:], names

    @cached_property
    def as_given(self) -> Any:
        return self.X.tocsr() if is_sparse(self.X) else self.X


class Cutter:
    """Cuts folds from X, in the form that one candidate takes it."""

    def __init__(self, task: Task, candidate: Candidate, keeps_x_as_given: bool) -> None:
        self._task, self.candidate = task, candidate
        has_steps = bool(candidate.earlier_steps)
        record = record_of(candidate.rules.metric)
        self._is_square = _is_pairwise(candidate.unfitted(1)) if has_steps else record.is_precomputed
        # Earlier steps may take what is no table of numbers, such as text.
        is_kept = (has_steps or keeps_x_as_given or record.has_schema) and not self._is_square
        self._X, self._lost_names = (task.as_given, None) if is_kept else task.as_numbers
        if self._is_square and self._X.shape[1] != task.n_rows:
            raise ValueError(f"Precomputed matrix must be square, but X has shape {self._X.shape}.")

    def fitted(self, train: Rows, k: int, **more: Any) -> Any:
        model = self.candidate.unfitted(k)
        if self._lost_names:
            final = split_pipeline(model)[1]
            final.metric_params = ordered_params(final.metric, final.metric_params, self._lost_names)
        return self._task.fit(self.candidate, model, self.rows_of(train, train), train, **more)

    def rows_of(self, rows: Rows, train: Rows) -> Any:
        """These rows of X, as a model fitted on `train` takes them."""
        if rows is None:
            return self._X
        taken = _take(self._X, rows)
        return taken[:, train] if self._is_square else taken


def at_rows(values: Any, rows: Rows | slice) -> Any:
    return values if rows is None or values is None else values[rows]


def _take(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, np.ndarray) or is_sparse(X):
        return X.take(rows, axis=0) if type(X) is np.ndarray and X.flags.c_contiguous else X[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, Sequence):
        return [X[row] for row in rows.tolist()]
    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return X[rows] if frame is X else frame[rows % len(frame)].to_native()


def _read_outputs(y: Any, n_rows: int) -> np.ndarray:
    classes, codes = encode_outputs(y)
    check_length("y", len(codes), n_rows)
    labels = np.empty(codes.shape, common_type(classes))
    for output, own in enumerate(classes):
        labels[:, output] = own.take(codes[:, output])
    return labels


def _is_pairwise(pipeline: Any) -> bool:
    """Whether its first step takes a column for each training row, as a precomputed kernel has."""
    from sklearn.utils import get_tags

    return get_tags(pipeline).input_tags.pairwise


def _count_rows(X: Any) -> int:
    shape = getattr(X, "shape", None)
    if not shape and not isinstance(X, Sized):
        shape = as_table(X)[0].shape
    n_rows = shape[0] if shape else len(X)
    if n_rows == 0:
        raise ValueError("X is empty: 0 sample(s) while a minimum of 1 is required.")
    return n_rows
