"""What the three estimators share: fitting, the neighbour queries, and their saved state."""

from __future__ import annotations

import os
import sys
from typing import Any, ClassVar, Self

import numpy as np

from cknn._inputs.tables import FeatureNames, Table, as_feature_names, as_table, check_columns
from cknn._threads import thread_count
from cknn.neighbors.fitted import SMALL_K, Fitted
from cknn.neighbors.parameters import check_search, snapshot
from cknn.neighbors.progress import progress_bar
from cknn.neighbors.protocol import Estimator
from cknn.neighbors.turns import turn_to_change

STATE_VERSION = 1


class NeighborsBase(Estimator):
    n_neighbors: int
    algorithm: str
    leaf_size: int | None
    p: float
    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    verbose: bool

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
    _fitted: Fitted | None = None

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The nearest training rows of each query, sorted by distance and then by row number.

        Parameters
        ----------
        X : table of shape (n_queries, n_features), optional
            The queries. By default each training row, which is then not its own neighbour.
        n_neighbors : int, optional
            How many to find. By default the estimator's own.
        return_distance : bool

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        rows : ndarray of shape (n_queries, n_neighbors)

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [4]]).kneighbors([[5]])
        (array([[1., 2.]]), array([[2, 1]]))
        """
        fitted, table = self._read_queries(X)
        found = self._kneighbors(fitted, table, n_neighbors, return_distance)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a SciPy CSR matrix of shape (n_queries, n_samples_fit).

        Its entries are ones, or with `mode="distance"` the distances.

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [4]]).kneighbors_graph([[5]]).toarray()
        array([[0., 0., 1.]])
        """
        fitted, table = self._read_queries(X)
        distances, rows = self._kneighbors(fitted, table, n_neighbors, wants_distances(mode))
        offsets = np.arange(0, rows.size + 1, rows.shape[1])
        return as_graph(offsets, distances if mode == "distance" else None, rows, fitted.index.n_rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which holds no pickle. `cknn.load` reads it.

        A model with a function among its parameters cannot be saved so: use pickle.

        Examples
        --------
        >>> import cknn, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cknn.NearestNeighbors(n_neighbors=1).fit([[0], [3]]).save(pathlib.Path(folder, "model.cknn"))
        ...     cknn.load(pathlib.Path(folder, "model.cknn"))
        NearestNeighbors(n_neighbors=1)
        """
        from cknn.neighbors.saving import save

        save(self, path)

    @property
    def algorithm_(self) -> str:
        """The search in use: "kd_tree" or "brute"."""
        return self._require_fitted().index.algorithm

    @property
    def effective_metric_(self) -> Any:
        """The distance in use, such as "euclidean" for "minkowski" with p=2."""
        return self._require_fitted().index.metric.name

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The parameters of `effective_metric_`."""
        return snapshot(self._require_fitted().index.metric.params)

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return self._require_fitted().index.n_features

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        return self._require_fitted().index.n_rows

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The training columns' names. There is no such attribute if they had none."""
        return self._as_names_attribute(self._require_fitted().feature_names)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        is_scanned_function = not isinstance(self.metric, str) and not getattr(self.metric, "monotone", False)
        tags.input_tags.allow_nan = is_scanned_function or self.metric == "nan_euclidean"
        return tags

    def __copy__(self) -> Self:
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        fitted = attributes.pop("_fitted", None)
        training = None if fitted is None else self._training_state(fitted)
        return {"state_version": STATE_VERSION, "attributes": attributes, "training": training}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("state_version") != STATE_VERSION:
            raise ValueError(
                f"This model was stored with state version {state.get('state_version')!r}, and this cknn "
                f"reads version {STATE_VERSION}. If that is the older one, upgrade cknn."
            )
        fitted = None if state["training"] is None else self._restored(state["training"])
        vars(self).update(state["attributes"])
        if fitted is not None:
            self._fitted = fitted

    def _require_fitted(self) -> Fitted:
        return self._fitted or self._refuse_unfitted()

    def _read_queries(self, X: Any) -> tuple[Fitted, Table | None]:
        """The model that this call will use throughout, and X as a table with its columns."""
        fitted = self._fitted or self._refuse_unfitted()
        if X is None:
            return fitted, None
        table, names = as_table(X)
        if names is not fitted.feature_names or table.shape[1] != fitted.index.n_features:
            check_columns(table, names, fitted.index.n_features, fitted.feature_names, type(self).__name__)
        return fitted, table

    def _check_parameters(self) -> None:
        check_search(self.algorithm, self.leaf_size, self.n_neighbors)

    def _start_fit(self, X: Any, earlier: Fitted | None) -> tuple[Table, FeatureNames]:
        """Check the parameters and read the rows that are to follow those of `earlier`."""
        self._check_parameters()
        table, names = as_table(X)
        if earlier is not None:
            check_columns(table, names, earlier.index.n_features, earlier.feature_names, type(self).__name__)
        return table, names

    def _finish_fit(self, earlier: Fitted | None, table: Table, names: FeatureNames, columns: Any) -> Self:
        if earlier is None:
            settings = {name: snapshot(getattr(self, name)) for name in self._SETTINGS}
            fitted = Fitted.build(table, names, columns, settings)
        else:
            fitted = earlier.appended(table, columns, thread_count(self.n_jobs))
        with turn_to_change(self):
            self._fitted = fitted
        return self

    def _kneighbors(self, fitted: Fitted, table: Table | None, k: int | None, return_distance: bool) -> tuple:
        k = fitted.checked_k(self.n_neighbors if k is None else k, table)
        if type(table) is np.ndarray and len(table) <= fitted.small_batch and k <= SMALL_K:
            return fitted.index.nearest(table, k, None, fitted.excluded)
        with progress_bar(self.verbose, fitted.count_queries(table)) as progress:
            return fitted.index.kneighbors(
                table,
                k,
                excluded=fitted.excluded,
                return_distance=return_distance,
                threads=thread_count(self.n_jobs),
                progress=progress,
            )

    def _training_state(self, fitted: Fitted) -> dict[str, Any]:
        return {
            "settings": fitted.settings,
            "rows": fitted.index.rows(),
            "feature_names": fitted.feature_names,
        }

    def _restored(self, training: dict[str, Any]) -> Fitted:
        """Fit again from stored state, checking it as `fit` checks its input."""
        settings = {name: snapshot(training["settings"][name]) for name in self._SETTINGS}
        check_search(settings["algorithm"], settings["leaf_size"], settings["n_neighbors"])
        table, _ = as_table(training["rows"], "rows")
        names = training["feature_names"]
        if names is not None and (as_feature_names(names) != names or len(names) != table.shape[1]):
            raise ValueError(f"feature_names must be a tuple of {table.shape[1]} strings.")
        return Fitted.build(table, names, self._restored_columns(training, table.shape[0]), settings)

    def _restored_columns(self, training: dict[str, Any], n_rows: int) -> Any:
        return None


def wants_distances(mode: str) -> bool:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" instead'
        )
    return mode == "distance"


def as_graph(offsets: np.ndarray, distances: np.ndarray | None, rows: np.ndarray, n_rows: int) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn has been set to give those."""
    from scipy import sparse

    config = sys.modules["sklearn"].get_config() if sys.modules.get("sklearn") else {}
    kind = sparse.csr_array if config.get("sparse_interface") == "sparray" else sparse.csr_matrix
    entries = np.ones(rows.size) if distances is None else distances.ravel()
    return kind((entries, rows.ravel(), offsets), shape=(len(offsets) - 1, n_rows))
