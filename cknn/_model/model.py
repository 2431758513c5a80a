"""Everything that fitting makes, and the searches and votes that use it."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._inputs.names import FeatureNames, check_columns
from cknn._inputs.options import as_count
from cknn._inputs.rounding import check_rounding
from cknn._inputs.tables import Table, as_table
from cknn._model.columns import Columns
from cknn._search.collect import nearest_matrices
from cknn._search.index import Index
from cknn._search.query.request import Request
from cknn._search.query.schedule import TYPICAL_LIST_LENGTH
from cknn._search.storage.store import Settings
from cknn._threads import thread_count
from cknn._vote.vote import Vote
from cknn.distances._resolve import record_of, resolve_metric


class Model:
    """The index, the training columns beside it, and the parameters that they were built with."""

    __slots__ = (
        "columns",
        "excluded",
        "feature_names",
        "index",
        "is_signed",
        "n_eligible",
        "schema",
        "settings",
    )

    def __init__(self, index: Index, settings: dict[str, Any], names: FeatureNames, columns: Columns) -> None:
        self.index = index
        self.settings = settings
        self.schema = settings.get("schema")  # how a table with text becomes numbers, if the metric reads one
        self.is_signed = record_of(settings["metric"]).is_signed
        self.feature_names = names
        self.columns = columns
        self.excluded = columns.weights.excluded
        self.n_eligible = columns.weights.n_eligible

    def with_columns(self, columns: Columns) -> Model:
        return Model(self.index, self.settings, self.feature_names, columns)

    def read_queries(self, X: Any, estimator: object) -> Table | None:
        """X as a table with the training columns. None stands for the training rows."""
        if X is None:
            return None
        if self.schema is not None:
            return self.schema.encode(self._mixed_table(X, estimator))
        table, names = as_table(X)
        if table is not X and self.index.metric.reads_row_numbers:
            check_graph_layout(X)
        if names != self.feature_names or table.shape[1] != self.index.n_features:
            check_columns(table, names, self.index.n_features, self.feature_names, type(estimator).__name__)
        return table

    def read_batch(self, X: Any, estimator: object) -> tuple[Table, dict[str, Any]]:
        """Further training rows, and the settings of a model that has them too."""
        if self.schema is not None:
            schema, numbers = self.schema.extended(self._mixed_table(X, estimator))
            return numbers, self.settings | {"schema": schema}
        table = self.read_queries(X, estimator)
        assert table is not None
        check_rounding(X, table, self.feature_names, self.index.some_rows)
        return table, self.settings

    def _mixed_table(self, X: Any, estimator: object) -> Any:
        from cknn._inputs.mixed import MixedTable

        table = MixedTable(X)
        check_columns(table, table.names, self.index.n_features, self.feature_names, type(estimator).__name__)
        return table

    def count_queries(self, table: Table | None) -> int:
        return self.index.n_rows if table is None else table.shape[0]

    def checked_k(self, k: Any, table: Table | None, for_vote: bool = False) -> int:
        if type(k) is int and 0 < k < self.n_eligible:
            return k
        n_queries = self.count_queries(table)
        return checked_k(k, self.index.n_rows, self.n_eligible, table is None, for_vote, n_queries)

    def count_votes(self, table: Table | None, vote: Vote, n_jobs: int | None, verbose: bool) -> None:
        """Search for each query, and have `vote` count its neighbours."""
        request = Request(vote.depth, self.excluded, n_jobs, verbose, vote.include_ties)
        if vote.weigh is None:
            self.index.search(table, request, vote.count)
            return
        # As in scikit-learn, a `weights` function sees all the distances at once, on the caller's thread.
        distances, rows = nearest_matrices(self.index, table, request)
        queries = None if not vote.include_ties else self.index.rows() if table is None else table[:]
        vote.count(self.index.as_lists(distances, rows, queries, request))

    def count_votes_within(
        self, table: Table | None, vote: Vote, radius: np.ndarray, n_jobs: int | None, verbose: bool
    ) -> None:
        """The lists are counted as they come. One thread keeps a `weights` function on the caller's."""
        threads = n_jobs if vote.weigh is None else 1
        request = Request(None, self.excluded, threads, verbose, radius=radius)
        request.wants_order = vote.needs_order
        self.index.search(table, request, vote.count)


def build_index(table: Table, names: FeatureNames, settings: dict[str, Any]) -> Index:
    metric = resolve_metric(
        settings["metric"],
        settings["p"],
        settings["metric_params"],
        table.shape[1],
        names,
        settings.get("schema"),
    )
    search = Settings(
        "kd_tree" if settings["algorithm"] == "ball_tree" else settings["algorithm"],
        None if settings["leaf_size"] is None else int(settings["leaf_size"]),
        int(min(settings["n_neighbors"] or TYPICAL_LIST_LENGTH, table.shape[0])),
    )
    return Index.build(table, metric, search, thread_count(settings["n_jobs"]))


def check_graph_layout(X: Any) -> None:
    """In a graph a stored zero is a neighbour. These layouts drop such zeros, or store others as padding."""
    if hasattr(X, "nnz") and getattr(X, "format", None) in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported as precomputed distances, "
            "due to its handling of explicit zeros. Build it as CSR, CSC, COO or LIL."
        )


def checked_k(
    k: Any, n_rows: int, n_eligible: int, leaves_one_out: bool, for_vote: bool, n_queries: int | None = None
) -> int:
    """k, if each query has that many neighbours. Where weights of zero leave fewer, a vote takes those."""
    k = as_count("n_neighbors", k)
    if for_vote and n_eligible > leaves_one_out and k + leaves_one_out <= n_rows:
        return min(k, n_eligible)
    if k + leaves_one_out <= n_eligible:
        return k
    n_weightless = n_rows - n_eligible
    raise ValueError(
        f"Expected n_neighbors {'<' if leaves_one_out else '<='} n_samples_fit, but n_neighbors = {k}, "
        f"n_samples_fit = {n_eligible}"
        + ("" if n_queries is None else f", n_samples = {n_queries}")
        + (f" (not counting {n_weightless} training rows of weight zero)" if n_weightless else "")
    )
