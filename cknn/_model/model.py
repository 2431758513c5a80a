"""Everything that fitting makes, and the searches and votes that use it."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cknn._inputs.names import FeatureNames, check_columns
from cknn._inputs.options import as_count
from cknn._inputs.rounding import check_rounding
from cknn._inputs.sparse import SparseRows
from cknn._inputs.tables import Table, as_table
from cknn._model.columns import Columns
from cknn._model.counting import FilteredCount
from cknn._model.filters import Filters, excluded_by, read_rows
from cknn._model.groups import Groups
from cknn._model.removal import columns_without
from cknn._search.collect import nearest_matrices
from cknn._search.held_rows import as_array, as_index
from cknn._search.index import REMOVED, Index
from cknn._search.query.request import Request
from cknn._search.query.schedule import TYPICAL_LIST_LENGTH
from cknn._search.storage.store import Builder, Settings
from cknn._threads import thread_count
from cknn._vote.vote import Vote
from cknn.distances._resolve import record_of, resolve_metric
lazy from cknn._inputs.mixed import MixedTable


class RowType(NamedTuple):
    """How the training rows came, whatever the index has made of them."""

    dtype: np.dtype
    is_sparse: bool

    @classmethod
    def of(cls, table: Table) -> RowType:
        return cls(table.dtype, isinstance(table, SparseRows))


class Model:
    """The index, the training columns beside it, and the parameters that they were built with."""

    def __init__(
        self,
        index: Index,
        settings: dict[str, Any],
        names: FeatureNames,
        columns: Columns,
        groups: Groups | None = None,
        row_type: RowType = RowType(np.dtype(float), False),  # noqa: B008
    ) -> None:
        self.index = index
        self.settings = settings
        self.schema = settings.get("schema")  # how a table with text becomes numbers, if the metric reads one
        self.is_signed = record_of(settings["metric"]).is_signed
        self.feature_names = names
        self.columns = columns
        self.groups = groups
        self.row_type = row_type
        self.excluded = index.states  # not 0 for a row that is never a neighbour
        self.n_eligible = index.n_searched

    def replaced(self, **changes: Any) -> Model:
        fields: dict[str, Any] = {"index": self.index, "settings": self.settings, "names": self.feature_names}
        fields |= {"columns": self.columns, "groups": self.groups, "row_type": self.row_type}
        return Model(**(fields | changes))

    def with_columns(self, columns: Columns) -> Model:
        return self.replaced(columns=columns)

    def appended(
        self, table: Table, settings: dict[str, Any], given: tuple, groups: Any, threads: int
    ) -> Model:
        """`given` goes to the columns."""
        if (groups is None) != (self.groups is None):
            how = "with" if groups is None else "without"
            raise ValueError(f"The model was fitted {how} groups, so each batch must come {how} them.")
        columns = self.columns.appended(len(table), *given)
        groups = self.groups and self.groups.appended(groups, len(table))
        weightless = columns.weights.excluded
        index = self.index.appended(table, threads, None if weightless is None else weightless[-len(table) :])
        row_type = RowType(np.promote_types(self.row_type.dtype, table.dtype), self.row_type.is_sparse)
        return Model(index, settings, self.feature_names, columns, groups, row_type)

    def without(self, rows: Any, n_jobs: int | None) -> Model:
        numbers = self._live_numbers(rows)
        if len(numbers) > 1 and (numbers[1:] <= numbers[:-1]).any():
            numbers = np.unique(numbers)
        if not len(numbers):
            return self
        if len(numbers) == self.index.n_live:
            raise ValueError("A model needs a training row, so the last of them cannot be removed.")
        index = self.index.without(numbers, n_jobs)
        assert index.states is not None
        columns = columns_without(self.columns, numbers, index.states, self.settings)
        return Model(index, self.settings, self.feature_names, columns, self.groups, self.row_type)

    def training_data(self, rows: Any) -> tuple[Any, Any]:
        numbers = as_array(self.index.live) if rows is None else self._live_numbers(rows)
        X = self.without_removed_columns(self.index.rows() if rows is None else self.index.take(numbers))
        if self.schema is not None:
            return self.schema.decode(X), self.columns.of_rows(numbers)
        if self.row_type.is_sparse and not isinstance(X, SparseRows):
            X = SparseRows.from_dense(X)
        if isinstance(X, SparseRows):
            X = X.to_scipy() if self.row_type.is_sparse else X.toarray()
        return X.astype(self.row_type.dtype, copy=False), self.columns.of_rows(numbers)

    def without_removed_columns(self, rows: Any) -> Any:
        """Takes the rows over. Those of a precomputed matrix hold their distances to the removed rows."""
        index = self.index
        if not index.metric.reads_row_numbers or index.n_live == index.n_rows:
            return rows
        removed: Any = index.states == REMOVED
        if not isinstance(rows, SparseRows):
            rows[:, removed] = 0
            return rows
        kept = ~removed[rows.indices]
        return SparseRows(
            rows.data[kept], rows.indices[kept], np.append(0, kept.cumsum())[rows.indptr], len(removed)
        )

    @cached_property
    def most_frequent(self) -> list:
        """Each output's commonest class, by sample weight."""
        live, weights = as_index(self.index.live), self.columns.weights.values
        return [
            classes[np.bincount(codes, None if weights is None else weights[live]).argmax()]
            for classes, codes in self.columns.outputs(live)
        ]

    def _live_numbers(self, rows: Any) -> np.ndarray:
        numbers = read_rows(rows, "rows", self.index.n_rows)
        numbers = np.flatnonzero(numbers) if numbers.dtype == bool else numbers
        if self.index.states is not None and (is_removed := self.index.states[numbers] == REMOVED).any():
            raise ValueError(f"Row {numbers[is_removed.argmax()]} has been removed.")
        return numbers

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
        table = MixedTable(X)
        check_columns(table, table.names, self.index.n_features, self.feature_names, type(estimator).__name__)
        return table

    def count_queries(self, table: Table | None) -> int:
        return self.index.n_live if table is None else table.shape[0]

    def checked_k(self, k: Any, table: Table | None, for_vote: bool = False) -> int:
        if type(k) is int and 0 < k < self.n_eligible:
            return k
        n_queries = self.count_queries(table)
        return checked_k(k, self.index.n_live, self.n_eligible, table is None, for_vote, n_queries)

    def request(
        self,
        k: int | None,
        table: Table | None,
        filters: Filters | None,
        *options: Any,
        radius: np.ndarray | None = None,
    ) -> Request:
        """`options` are those of a `Request`, from `n_jobs` on."""
        if filters is None:
            return Request(k, None, *options, radius=radius)
        excluded = None if filters.among is None else excluded_by(filters.among, self.index.n_rows)
        request = Request(k, excluded, *options, radius=radius)
        if filters.same_group is None and filters.other_group is None:
            return request
        if self.groups is None:
            raise ValueError("same_group and other_group need the training rows' groups: pass groups to fit.")
        same, other = (
            None if given is None else self.groups.of_queries(given, name, self.count_queries(table))
            for name, given in zip(Filters._fields[1:], filters[1:], strict=True)
        )
        return request.by_group(self.groups, same, other)

    def count_votes(
        self,
        table: Table | None,
        vote: Vote,
        n_jobs: int | None,
        verbose: bool,
        count: FilteredCount | None = None,
    ) -> None:
        """Search for each query, and have `vote` count its neighbours."""
        consume: Any
        if count is None:
            request, consume = Request(vote.depth, None, n_jobs, verbose, vote.include_ties), vote.count
        else:
            request = self.request(vote.depth, table, count.filters, n_jobs, verbose, vote.include_ties)
            consume = count.begin(vote, request)
        if vote.weigh is None:
            self.index.search(table, request, consume)
            return
        # As in scikit-learn, a `weights` function sees all the distances at once, on the caller's thread.
        distances, rows = nearest_matrices(self.index, table, request)
        queries = None if not vote.include_ties else self.index.rows() if table is None else table[:]
        consume(self.index.as_lists(distances, rows, queries, request))

    def count_votes_within(
        self,
        table: Table | None,
        vote: Vote,
        radius: np.ndarray,
        n_jobs: int | None,
        verbose: bool,
        count: FilteredCount | None = None,
    ) -> None:
        """The lists are counted as they come. One thread keeps a `weights` function on the caller's."""
        threads = n_jobs if vote.weigh is None else 1
        request = self.request(
            None, table, None if count is None else count.filters, threads, verbose, radius=radius
        )
        request.wants_order = vote.needs_order
        self.index.search(table, request, vote.count if count is None else count.begin(vote, request))


def build_index(
    table: Table, names: FeatureNames, settings: dict[str, Any], states: np.ndarray | None = None
) -> Index:
    builder = builder_for(table.shape, names, settings)
    return Index.build(table, builder.metric, builder.settings, builder.threads, states)


def builder_for(shape: tuple[int, ...], names: FeatureNames, settings: dict[str, Any]) -> Builder:
    metric = resolve_metric(
        settings["metric"], settings["p"], settings["metric_params"], shape[1], names, settings.get("schema")
    )
    search = Settings(
        "kd_tree" if settings["algorithm"] == "ball_tree" else settings["algorithm"],
        None if settings["leaf_size"] is None else int(settings["leaf_size"]),
        int(min(settings["n_neighbors"] or TYPICAL_LIST_LENGTH, shape[0])),
    )
    return Builder(metric, thread_count(settings["n_jobs"]), search)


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
