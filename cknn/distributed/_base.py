"""What the estimators on Dask share: fitting the shards, the neighbour query and the vote."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from cknn._estimator.base import NeighborsBase
from cknn._estimator.docstrings import complete_estimator_docstrings
from cknn._estimator.parameters import settings_of
from cknn._estimator.protocol import Estimator
from cknn._inputs.mixed import as_mixed_table
from cknn._inputs.names import FeatureNames, as_feature_names, check_columns
from cknn._inputs.schema import Schema
from cknn._inputs.tables import as_table
from cknn._model.columns import check_y_given
from cknn._model.model import checked_k
from cknn._threads import thread_count
from cknn._vote.vote import Output
from cknn.distances._resolve import check_weights_suit, record_of, resolve_metric
from cknn.distributed._blocks import Answer, answer_lazily, answer_now, partition_blocks, training_blocks
from cknn.distributed._partitions import KeepAlive
from cknn.distributed._querying import Block, nearest
from cknn.distributed._training import Training, fit_shards, learn_schema
from cknn.distributed._voting import predicted
from cknn.distributed._worker.pages import Found, distances_of, page_of, rows_of


class ShardedModel(NamedTuple):
    training: Training
    n_features: int
    feature_names: FeatureNames
    schema: Schema | None


class DaskNeighborsBase(Estimator):
    """A subclass has the parameters of `_LOCAL`, its counterpart on one machine."""

    n_neighbors: int
    p: float
    metric: Any
    n_jobs: int | None
    verbose: bool

    _LOCAL: ClassVar[type[NeighborsBase]]
    _model: ShardedModel | None = None

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if cls.__module__.startswith("cknn.") and "__init__" in vars(cls):
            complete_estimator_docstrings(cls)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and row numbers of each query's neighbours. Rows are numbered across partitions."""
        model = self._require_model()
        k = _checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, model.training, X)

        def answer(blocks: list[Block]) -> list[Delayed]:
            found = (nearest(model.training, block.queries, k, False, block.note) for block in blocks)
            return [delayed(_as_matrices)(each, return_distance) for each in found]

        empties = [np.empty((0, k)), np.empty((0, k), np.intp)][not return_distance :]
        found = self._query(model, X, k, answer, empties)
        return tuple(found) if return_distance else found[0]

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
        return self._local().__sklearn_tags__()

    def _local(self) -> Any:
        return self._LOCAL(**{name: getattr(self, name) for name in self._LOCAL._defaults()})

    def _require_model(self) -> ShardedModel:
        return self._model or self._refuse_unfitted()

    def _fit(self, X: Any, has_classes: bool = False, **columns: Any) -> Self:
        self._local()._check_parameters()
        thread_count(self.n_jobs)  # Unused here, but refused wherever one machine would refuse it.
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or frame, got {type(X).__name__}. "
                f"For data that fits in memory, use {self._LOCAL.__name__}."
            )
        if columns:
            check_y_given(columns["y"])
        if record_of(self.metric).is_precomputed:
            raise ValueError("metric 'precomputed' is not supported on Dask collections.")
        n_features, names = _columns_of(X)
        settings = settings_of(self, self._LOCAL._SETTINGS, names)
        if record_of(self.metric).has_schema:
            settings["schema"] = learn_schema(X, settings["metric_params"], names)
        schema = settings.get("schema")
        metric = resolve_metric(self.metric, self.p, settings["metric_params"], n_features, names, schema)
        # By its effective name and parameters, which warn of nothing when it is made again.
        make_metric = partial(resolve_metric, metric.name, None, metric.params, n_features)
        given = {name: values for name, values in {"X": X, **columns}.items() if values is not None}
        self._model = ShardedModel(
            fit_shards(given, settings, make_metric, has_classes), n_features, names, schema
        )
        return self

    def _vote(self, model: ShardedModel, X: Any, output: Output, empties: list[np.ndarray]) -> list:
        k = _checked_k(self.n_neighbors, model.training, X, for_vote=True)
        local = self._local()
        check_weights_suit(self.metric, local.weights)
        rules = {name: getattr(local, name) for name in ("weights", "tie_break", "include_ties")}
        answer = partial(predicted, model.training, k=k, output=output, **rules)
        return self._query(model, X, k, answer, empties, in_one_graph=callable(local.weights))

    def _query(
        self,
        model: ShardedModel,
        X: Any,
        k: int,
        answer: Answer,
        empties: list[np.ndarray],
        in_one_graph: bool = False,
    ) -> list:
        """One array for each of `empties`, which give the dtypes and widths."""
        check = partial(
            check_columns,
            n_features=model.n_features,
            fitted_names=model.feature_names,
            estimator_name=type(self).__name__,
        )
        if X is None:
            return answer_lazily(training_blocks(model.training, k), answer, empties, KeepAlive(model))
        if dask.is_dask_collection(X):
            n_features, names = _columns_of(X)
            check(np.empty((0, n_features)), names)
            return answer_lazily(partition_blocks(X, model.schema), answer, empties, KeepAlive(model, X))
        table: Any
        table, names = as_table(X) if model.schema is None else as_mixed_table(X)
        check(table, names)
        table = table if model.schema is None else model.schema.encode(table)
        return answer_now(table, k, answer, empties, in_one_graph, self.verbose)


def _as_matrices(found: Found, with_distances: bool) -> tuple:
    page = page_of(found)
    return (distances_of(page), rows_of(page)) if with_distances else (rows_of(page),)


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


complete_estimator_docstrings(DaskNeighborsBase)
