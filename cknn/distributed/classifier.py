"""The classifier whose training rows stay on Dask's workers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._estimator.base import NeighborsBase
from cknn._estimator.docstrings import complete_estimator_docstrings
from cknn._estimator.parameters import check_search, settings_of
from cknn._estimator.protocol import Estimator
from cknn._inputs.mixed import as_mixed_table
from cknn._inputs.names import FeatureNames, as_feature_names, check_columns
from cknn._inputs.schema import Schema
from cknn._inputs.tables import as_table
from cknn._model.columns import check_y_given
from cknn._model.labels import check_class_weight
from cknn._model.model import checked_k
from cknn._progress import progress_bar
from cknn._threads import thread_count
from cknn._vote.rules import check_vote
from cknn._vote.vote import Output
from cknn.distances._resolve import check_weights_suit, record_of, resolve_metric
from cknn.distributed._partitions import KeepAlive, known_lengths, map_partitions, split
from cknn.distributed._querying import Block, nearest, predicted
from cknn.distributed._scores import confusion
from cknn.distributed._shards import Queries, own_rows, read_queries
from cknn.distributed._training import Training, fit_shards, learn_schema
from cknn.neighbors.classifier import KNeighborsClassifier

# A block is long enough to outweigh a task's overhead, and its candidates are a few megabytes.
_MOST_QUERIES_A_BLOCK = 8192
_MOST_CANDIDATES_A_BLOCK = 1 << 19
# Queries held in memory travel inside the graph, so a long table is sent as several graphs.
_BLOCKS_A_GRAPH = 64

# Builds the graph for blocks of queries: for each output, a result for each block.
Answer = Callable[[list[Block]], list[list[Delayed]]]


class _Model(NamedTuple):
    training: Training
    n_features: int
    feature_names: FeatureNames
    schema: Schema | None


class DaskKNeighborsClassifier(Estimator):
    """`KNeighborsClassifier` for Dask arrays and frames, with the same parameters and the same answers.

    Queries held in memory give NumPy arrays. Dask queries, and `X=None`, give lazy Dask arrays.
    `n_jobs` has no effect: each task uses the one thread that its worker gives it.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(8, chunks=3).reshape(-1, 1)
    >>> DaskKNeighborsClassifier(n_neighbors=3).fit(X, X[:, 0] // 4).predict([[1.5], [6]])
    array([0, 1])
    """

    n_neighbors: int
    weights: Any
    algorithm: str
    leaf_size: int | None
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: bool
    class_weight: Any
    tie_break: str
    include_ties: bool

    __init__ = KNeighborsClassifier.__init__
    _model: _Model | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of X where it is, and wait until that is done.

        Rows are matched by position, so `y` and `sample_weight` may be partitioned differently.
        Columns of one frame are read from one evaluation of that frame.
        """
        check_search(self.algorithm, self.leaf_size, self.n_neighbors)
        check_vote(self.weights, self.tie_break, self.include_ties)
        check_weights_suit(self.metric, self.weights)
        check_class_weight(self.class_weight)
        thread_count(self.n_jobs)  # Unused here, but refused wherever one machine would refuse it.
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or frame, got {type(X).__name__}. "
                "For data that fits in memory, use KNeighborsClassifier."
            )
        check_y_given(y)
        if record_of(self.metric).is_precomputed:
            raise ValueError("metric 'precomputed' is not supported on Dask collections.")
        n_features, names = _columns_of(X)
        settings = settings_of(self, NeighborsBase._SETTINGS, names)
        if record_of(self.metric).has_schema:
            settings["schema"] = learn_schema(X, settings["metric_params"], names)
        schema = settings.get("schema")
        resolve_metric(self.metric, self.p, settings["metric_params"], n_features, names, schema)
        training = fit_shards(X, y, sample_weight, settings, self.class_weight)
        self._model = _Model(training, n_features, names, schema)
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and row numbers of each query's neighbours. Rows are numbered across partitions."""
        model = self._require_model()
        k = _checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, model.training, X)
        wanted = (0, 1) if return_distance else (1,)

        def answer(blocks: list[Block]) -> list[list[Delayed]]:
            pages = [nearest(model.training, block.queries, k, block.note) for block in blocks]
            return [[delayed(operator.getitem)(page, part) for page in pages] for part in wanted]

        empties = [np.empty((0, k), (np.float64, np.intp)[part]) for part in wanted]
        found = self._query(model, X, k, answer, empties)
        return tuple(found) if return_distance else found[0]

    def predict(self, X: Any) -> Any:
        """The class of each query."""
        model = self._require_model()
        return self._vote(model, X, Output.LABELS, model.training.classes[:0])

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        model = self._require_model()
        return self._vote(model, X, Output.PROBABILITIES, np.empty((0, len(model.training.classes))))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)`."""
        return confusion(y, self.predict(X), sample_weight=sample_weight).accuracy()

    @property
    def classes_(self) -> np.ndarray:
        """The classes of all the partitions, sorted."""
        return self._require_model().training.classes

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return self._require_model().training.bounds[-1]

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return self._require_model().n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training columns' names. There is no such attribute if they had none."""
        return self._as_names_attribute(self._require_model().feature_names)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        return KNeighborsClassifier(metric=self.metric).__sklearn_tags__()

    def _require_model(self) -> _Model:
        return self._model or self._refuse_unfitted()

    def _vote(self, model: _Model, X: Any, output: Output, empty: np.ndarray) -> Any:
        k = _checked_k(self.n_neighbors, model.training, X, for_vote=True)
        check_weights_suit(self.metric, self.weights)
        rules = {name: getattr(self, name) for name in ("weights", "tie_break", "include_ties")}

        def answer(blocks: list[Block]) -> list[list[Delayed]]:
            return [predicted(model.training, blocks, k, output, **rules)]

        return self._query(model, X, k, answer, [empty], in_one_graph=callable(self.weights))[0]

    def _query(
        self,
        model: _Model,
        X: Any,
        k: int,
        answer: Answer,
        empties: list[np.ndarray],
        in_one_graph: bool = False,
    ) -> list:
        """One array for each of `empties`, which give the dtypes and widths."""
        block_size = max(1, min(_MOST_QUERIES_A_BLOCK, _MOST_CANDIDATES_A_BLOCK // k))
        check = partial(
            check_columns,
            n_features=model.n_features,
            fitted_names=model.feature_names,
            estimator_name=type(self).__name__,
        )
        if X is None:
            return _answer_lazily(
                _training_blocks(model.training, block_size), answer, empties, KeepAlive(model)
            )
        if dask.is_dask_collection(X):
            n_features, names = _columns_of(X)
            check(np.empty((0, n_features)), names)
            return _answer_lazily(_partition_blocks(X, model.schema), answer, empties, KeepAlive(model, X))
        table: Any
        table, names = as_table(X) if model.schema is None else as_mixed_table(X)
        check(table, names)
        table = table if model.schema is None else model.schema.encode(table)
        graph_size = max(1, len(table)) if in_one_graph else block_size * _BLOCKS_A_GRAPH
        return _answer_now(table, block_size, graph_size, answer, empties, self.verbose)


def _columns_of(X: Any) -> tuple[int, FeatureNames]:
    """The width and the column names of a Dask collection, of which nothing is computed."""
    if isinstance(X, Delayed) or not hasattr(X, "ndim"):
        raise TypeError(f"X must be a Dask array or frame, got {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
    if hasattr(X, "columns"):
        return len(X.columns), as_feature_names(list(X.columns))
    if math.isnan(X.shape[1]):
        raise ValueError("The width of X is unknown. Call X.compute_chunk_sizes() first.")
    return X.shape[1], None


def _checked_k(k: Any, training: Training, X: Any, for_vote: bool = False) -> int:
    return checked_k(k, training.bounds[-1], training.n_eligible, X is None, for_vote)


def _training_blocks(training: Training, block_size: int) -> Iterator[Block]:
    ranges = pairwise(training.bounds)
    for shard, columns, (first_row, end_row) in zip(training.shards, training.columns, ranges, strict=True):
        for start in range(0, end_row - first_row, block_size):
            stop = min(start + block_size, end_row - first_row)
            yield Block(
                delayed(own_rows)(shard, columns, start, stop), stop - start, _note(first_row + start)
            )


def _partition_blocks(X: Any, schema: Schema | None) -> Iterator[Block]:
    lengths = known_lengths(X)
    for number, queries in enumerate(
        map_partitions(partial(read_queries, schema=schema), split(X, "X"), "X")
    ):
        note = f"Queries are counted within partition {number} of X."
        yield Block(queries, lengths[number] if lengths else math.nan, note)


def _note(first_query: int) -> str:
    return f"Queries are counted from row {first_query} of X."


def _answer_lazily(
    blocks: Iterator[Block],
    answer: Answer,
    empties: list[np.ndarray],
    keep_alive: KeepAlive,
) -> list[da.Array]:
    held = [block._replace(queries=delayed(keep_alive)(block.queries)) for block in blocks]
    return [
        da.concatenate(
            [
                da.from_delayed(result, (block.length, *empty.shape[1:]), meta=empty)
                for block, result in zip(held, results, strict=True)
            ]
        )
        for results, empty in zip(answer(held), empties, strict=True)
    ]


def _answer_now(
    table: Any, block_size: int, graph_size: int, answer: Answer, empties: list[np.ndarray], verbose: bool
) -> list:
    outputs = [np.empty((len(table), *empty.shape[1:]), empty.dtype) for empty in empties]
    with progress_bar(verbose, len(table)) as progress:
        for first in range(0, len(table), graph_size):
            last = min(first + graph_size, len(table))
            starts = range(first, last, block_size)
            tables = (table[start : start + block_size] for start in starts)
            blocks = [
                Block(delayed(Queries(rows), traverse=False), len(rows), _note(start))
                for start, rows in zip(starts, tables, strict=True)
            ]
            for output, results in zip(outputs, dask.compute(*answer(blocks)), strict=True):
                np.concatenate(results, out=output[first:last])
            if progress:
                progress(last - first)
    return outputs


complete_estimator_docstrings(DaskKNeighborsClassifier)
