"""Fitting, growing and saving, once for every estimator."""

from __future__ import annotations

import os
from typing import Any, ClassVar, Self

import numpy as np

from cknn._estimator.docstrings import complete_estimator_docstrings
from cknn._estimator.locks import lock_for_change
from cknn._estimator.parameters import check_search, check_unchanged, settings_of, snapshot
from cknn._estimator.protocol import Estimator
from cknn._float_mode import StandardFloats
from cknn._inputs.names import FeatureNames, as_feature_names
from cknn._inputs.rounding import check_rounding
from cknn._inputs.tables import as_table, has_no_rows
from cknn._model.columns import Columns
from cknn._model.groups import Groups
from cknn._model.model import Model, RowType, build_index, check_graph_layout
from cknn._model.state import checked_names, restored, state_of
from cknn._threads import thread_count
from cknn.distances._resolve import record_of
lazy from cknn._inputs.mixed import MixedTable
lazy from cknn._inputs.schema import Schema
lazy from cknn._saved.container import write_container
lazy from cknn._saved.values import encode_fields

STATE_VERSION = 2
# The classes that `cknn.load` can make, by name.
SAVED_CLASSES: dict[str, type[NeighborsBase]] = {}


class NeighborsBase(Estimator):
    """A subclass declares its parameters in `__init__`, and its kind of columns in `_COLUMNS`."""

    n_neighbors: Any = None
    algorithm: str
    leaf_size: int | None
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: bool

    _COLUMNS: ClassVar[type[Columns]] = Columns
    # The parameters that fitting reads. A saved model is rebuilt with them as they were then.
    _SETTINGS: ClassVar[tuple[str, ...]] = (
        "algorithm",
        "leaf_size",
        "metric",
        "metric_params",
        "n_jobs",
        "n_neighbors",
        "p",
    )
    _model: Model | None = None

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if cls.__module__.startswith("cknn."):
            complete_estimator_docstrings(cls)
            if "__init__" in vars(cls):
                SAVED_CLASSES[cls.__name__] = cls

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which holds no pickle. `cknn.load` reads it.

        A model with a function among its parameters cannot be saved so: use pickle.

        Parameters
        ----------
        path : str or path
            The file, which is replaced in one step.

        Examples
        --------
        >>> import cknn, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cknn.NearestNeighbors(n_neighbors=1).fit([[0], [3]]).save(pathlib.Path(folder, "model.cknn"))
        ...     cknn.load(pathlib.Path(folder, "model.cknn"))
        NearestNeighbors(n_neighbors=1)
        """
        model, name = model_of(self), type(self).__name__
        if SAVED_CLASSES.get(name) is not type(self):
            raise TypeError(f"Cannot save {name}, as cknn.load could not find this subclass. Use pickle.")
        self._check_parameters()
        arrays: dict[str, np.ndarray] = {}
        header = {
            "estimator": name,
            "state_version": STATE_VERSION,
            "parameters": encode_fields(self.get_params(deep=False), arrays),
            "training": encode_fields(state_of(model, with_index=True), arrays),
        }
        if output := vars(self).get("_sklearn_output_config"):
            header["output"] = output["transform"]
        write_container(path, header, arrays)

    @property
    def algorithm_(self) -> str:
        """The search in use: "kd_tree" or "brute"."""
        return model_of(self).index.algorithm

    @property
    def effective_metric_(self) -> Any:
        """The distance in use, such as "euclidean" for "minkowski" with p=2."""
        return model_of(self).index.metric.name

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The parameters of `effective_metric_`."""
        return snapshot(model_of(self).index.metric.params)

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return model_of(self).index.n_features

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows. Removed ones count, so this is the number that the next will get."""
        return model_of(self).index.n_rows

    @property
    def feature_names_in_(self) -> np.ndarray | None:
        """The training columns' names, if they were strings. Set it to None to stop checking names."""
        names = model_of(self).feature_names
        return None if names == () else self._as_names_attribute(names)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Any) -> None:
        with lock_for_change(self):
            model = model_of(self)
            names = (
                () if names is None else checked_names(as_feature_names(list(names)), model.index.n_features)
            )
            self._model = model.replaced(names=names)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        tags, record = super().__sklearn_tags__(), record_of(self.metric)
        tags.input_tags.pairwise = tags.input_tags.positive_only = record.is_precomputed
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = record.allows_nan
        return tags

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        model = attributes.pop("_model", None)
        training = None if model is None else state_of(model)
        return {"state_version": STATE_VERSION, "attributes": attributes, "training": training}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("state_version") not in range(1, STATE_VERSION + 1):
            raise ValueError(
                f"This model was stored with state version {state.get('state_version')!r}, and this cknn "
                f"reads up to version {STATE_VERSION}. If that is the older one, upgrade cknn."
            )
        model = None if state["training"] is None else self._restored(state["training"])
        vars(self).update(state["attributes"])
        if model is not None:
            self._model = model

    def _check_parameters(self) -> None:
        check_search(self.algorithm, self.leaf_size, self.n_neighbors)

    def _fit(self, X: Any, *given: Any, groups: Any = None, is_complete: bool = True) -> Self:
        """`given` goes to the columns: y, and what follows it."""
        self._check_parameters()
        with StandardFloats():
            table, names, settings = self._read_training(X)
            columns = self._COLUMNS.empty(settings).appended(len(table), *given)
            if is_complete:
                columns.check_complete()
            groups = None if groups is None else Groups.empty().appended(groups, len(table))
            index = build_index(table, names, settings, columns.weights.excluded)
            model = self._completed(Model(index, settings, names, columns, groups, RowType.of(table)))
        with lock_for_change(self):
            self._model = model
        return self

    def _partial_fit(self, X: Any, *given: Any, groups: Any = None) -> Self:
        if has_no_rows(X) and all(map(has_no_rows, given[:1])):
            return self
        with lock_for_change(self), StandardFloats():
            model = self._model
            if model is None:
                return self._fit(X, *given, groups=groups, is_complete=False)
            self._check_parameters()
            check_unchanged(self, model.settings, model.feature_names)
            table, settings = model.read_batch(() if X is None else X, self)
            self._model = self._completed(
                model.appended(table, settings, given, groups, thread_count(self.n_jobs))
            )
        return self

    def _read_training(self, X: Any) -> tuple[Any, FeatureNames, dict[str, Any]]:
        """The table, its names and the settings. A fitted estimator or a tree stands for its rows."""
        model = model_of(X) if isinstance(X, NeighborsBase) else getattr(X, "_model", None)
        names = None
        if isinstance(model, Model):
            X, names = model.index.rows(), model.feature_names
            X = X.densely() if model.index.is_sparse and not model.row_type.is_sparse else X
            X = X if model.schema is None else model.schema.decode(X)
        if record_of(self.metric).has_schema:
            mixed = MixedTable(X)
            mixed.names = names = names or mixed.names
            schema, numbers = Schema.learn(mixed, self.metric_params)
            return numbers, names, settings_of(self, self._SETTINGS, names) | {"schema": schema}
        if record_of(self.metric).is_precomputed:
            check_graph_layout(X)
        table, own_names = as_table(X)
        names = names or own_names
        check_rounding(X, table, names)
        return table, names, settings_of(self, self._SETTINGS, names)

    def _completed(self, model: Model) -> Model:
        """A subclass's last step in fitting, which has the index and may still fail."""
        return model

    def _restored(self, training: dict[str, Any]) -> Model:
        """Fit again from stored state, checking it as `fit` checks its input."""
        settings = {name: snapshot(training["settings"][name]) for name in self._SETTINGS}
        check_search(settings["algorithm"], settings["leaf_size"], settings["n_neighbors"])
        with StandardFloats():
            return restored(training, settings, self._COLUMNS)


def model_of(estimator: NeighborsBase) -> Model:
    """The model that a call is to use throughout."""
    return estimator._model or estimator._refuse_unfitted()
