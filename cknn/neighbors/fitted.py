"""Everything that fitting makes, as one immutable object."""

from __future__ import annotations

from typing import Any

from cknn._inputs.tables import FeatureNames, Table
from cknn._search import Index
from cknn._threads import thread_count
from cknn.distances.named import check_rows
from cknn.distances.resolve import resolve_metric
from cknn.neighbors.parameters import checked_k

# Up to here a query costs less than planning chunks and threads for it would.
_SMALL_TREE_BATCH = 16
_SMALL_SCAN_CELLS = 1 << 20
# Past this k even a few queries are worth threads, and their lists must not all be held at once.
SMALL_K = 4096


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
        check_rows(metric, table)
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
        check_rows(self.index.metric, table)
        return Fitted(self.index.appended(table, threads), self.settings, self.feature_names, columns)

    def count_queries(self, table: Table | None) -> int:
        return self.index.n_rows if table is None else table.shape[0]

    def checked_k(self, k: Any, table: Table | None) -> int:
        """The number of neighbours, if each query has that many. No table means the training rows."""
        if type(k) is int and 0 < k < self.n_eligible:
            return k
        return checked_k(k, self.index.n_rows, self.n_eligible, table is None, self.count_queries(table))
