"""Everything that fitting makes, as one immutable object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn._inputs.tables import FeatureNames, Table
from cknn._search import Index
from cknn._threads import thread_count
from cknn.distances.resolve import resolve_metric
from cknn.neighbors.parameters import as_count

# Up to here a query costs less than planning chunks and threads for it would.
_SMALL_TREE_BATCH = 16
_SMALL_SCAN_CELLS = 1 << 20


class Fitted:
    """The index, the training columns beside it, and the parameters that they were built with."""

    __slots__ = ("columns", "excluded", "feature_names", "index", "n_eligible", "settings", "small_batch")

    def __init__(
        self, index: Index, settings: dict[str, Any], feature_names: FeatureNames, columns: Any
    ) -> None:
        """`columns` is `Labels`, `Targets` or None."""
        self.index = index
        self.settings = settings
        self.feature_names = feature_names
        self.columns = columns
        self.excluded = None if columns is None else columns.weights.excluded
        self.n_eligible = index.n_rows if columns is None else columns.weights.n_eligible
        if index.algorithm == "kd_tree":
            self.small_batch = _SMALL_TREE_BATCH
        else:
            self.small_batch = min(_SMALL_TREE_BATCH, _SMALL_SCAN_CELLS // (index.n_rows * index.n_features))

    @staticmethod
    def build(table: Table, feature_names: FeatureNames, columns: Any, settings: dict[str, Any]) -> Fitted:
        metric = resolve_metric(settings["metric"], settings["p"], settings["metric_params"], table.shape[1])
        index = Index.build(
            table,
            metric,
            algorithm="kd_tree" if settings["algorithm"] == "ball_tree" else settings["algorithm"],
            leaf_size=None if settings["leaf_size"] is None else int(settings["leaf_size"]),
            n_neighbors=int(min(settings["n_neighbors"] or 1, table.shape[0])),
            threads=thread_count(settings["n_jobs"]),
        )
        return Fitted(index, settings, feature_names, columns)

    def appended(self, table: Table, columns: Any, threads: int) -> Fitted:
        return Fitted(self.index.appended(table, threads), self.settings, self.feature_names, columns)

    def count_queries(self, table: Table | None) -> int:
        return self.index.n_rows if table is None else table.shape[0]

    def checked_k(self, k: Any, table: Table | None) -> int:
        """The number of neighbours, if each query has that many. No table means the training rows."""
        if type(k) is not int or k < 1:
            k = as_count("n_neighbors", k)
        if k + (table is None) <= self.n_eligible:
            return k
        n_weightless = self.index.n_rows - self.n_eligible
        raise ValueError(
            f"Expected n_neighbors {'<' if table is None else '<='} n_samples_fit, but n_neighbors = {k}, "
            f"n_samples_fit = {self.n_eligible}, n_samples = {self.count_queries(table)}"
            + (f" (not counting {n_weightless} training rows of weight zero)" if n_weightless else "")
        )


def snapshot(setting: Any) -> Any:
    """A mapping copied with its arrays and lists, so that later changes do not reach the model."""
    if not isinstance(setting, Mapping):
        return setting
    return {
        key: value.copy() if isinstance(value, np.ndarray | list) else value for key, value in setting.items()
    }
