"""What the trees share: their rows, and queries of any shape."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from cknn._estimator.base import NeighborsBase, model_of
from cknn._inputs.names import check_columns, names_conflict
from cknn._inputs.tables import as_table
from cknn._model.model import Model


class PointSet:
    """A tree is a fitted search under other names, and is pickled as that."""

    _search: NeighborsBase

    @cached_property
    def data(self) -> np.ndarray:
        """The rows as float64, read-only."""
        rows = self._model.index.rows()
        data = np.ascontiguousarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)
        data.flags.writeable = False
        return data

    @property
    def _model(self) -> Model:
        return model_of(self._search)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"}


def as_points(X: Any, model: Model, name: str = "X") -> tuple[Any, tuple[int, ...]]:
    """Points along X's last axis as a table, which may have no rows; and the shape of the other axes."""
    width = model.index.n_features
    if not hasattr(X, "columns") and not hasattr(X, "nnz"):
        X = X if isinstance(X, np.ndarray) else np.asarray(X)
        if X.shape[-1:] != (width,):
            raise ValueError(f"{name} must consist of vectors of length {width}, but has shape {X.shape}.")
        rows = X.reshape(-1, width)
        return as_table(rows, name)[0] if len(rows) else np.empty((0, width)), X.shape[:-1]
    table, names = as_table(X, name)
    # A tree has no feature names to warn of, but columns in another order would give wrong answers.
    fitted_names = model.feature_names if names_conflict(names, model.feature_names) else names
    check_columns(table, names, width, fitted_names, "the tree")
    return table, table.shape[:1]
