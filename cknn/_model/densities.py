"""The outlier factor's columns: how dense each training row's neighbourhood is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from cknn._inputs.options import as_count
from cknn._model.columns import Columns
from cknn._model.weights import Weights
from cknn._threads import run, spans

# As in scikit-learn, this keeps the density of duplicate rows finite.
LEAST_REACH = 1e-10
PAIRS_PER_TASK = 1 << 16
_PER_ROW = ("kth_distances", "densities", "scores")


class Densities(Columns):
    """`scores` are the negated factors, and a row whose score is below `offset` is an outlier.

    The arrays have an entry for each live row. If some are removed, `live` has the numbers of the rest.
    """

    live: np.ndarray | None = None
    k: int
    offset: float
    kth_distances: np.ndarray
    densities: np.ndarray
    scores: np.ndarray

    @classmethod
    def measured(
        cls,
        weights: Weights,
        distances: np.ndarray,
        rows: np.ndarray,
        contamination: Any,
        threads: int,
        live: Any,
    ) -> Self:
        """From each training row's neighbours among the others."""
        self = cls(weights)
        self.live = None if isinstance(live, range) else live
        self.k, rows = rows.shape[1], self._places_of(rows)
        self.kth_distances = distances[:, -1].copy()
        self.densities = _by_spans(lambda s: self._densities_of(distances[s], rows[s]), rows.shape, threads)
        self.scores = _by_spans(lambda s: self._scores_of(self.densities[s], rows[s]), rows.shape, threads)
        self.scores.flags.writeable = False
        self.offset = (
            -1.5 if contamination == "auto" else float(np.percentile(self.scores, 100 * contamination))
        )
        return self

    def scores_of(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the queries that have these neighbours."""
        rows = self._places_of(rows)
        with np.errstate(all="ignore"):
            return self._scores_of(self._densities_of(distances, rows), rows)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("k", "offset", *_PER_ROW)}

    @classmethod
    def from_state(cls, state: dict[str, Any], settings: dict[str, Any], n_rows: int) -> Self:
        self = super().from_state(state, settings, n_rows)
        self.k, self.offset = as_count("k", state["k"]), float(state["offset"])
        if (removed := state.get("removed")) is not None:
            self.live = np.flatnonzero(~removed)
            n_rows = len(self.live)
        for name in _PER_ROW:
            values = np.array(state[name], np.float64)
            if values.shape != (n_rows,):
                raise ValueError(f"{name} must have a number for each of {n_rows} rows.")
            values.flags.writeable = False
            setattr(self, name, values)
        return self

    def _places_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.live is None else self.live.searchsorted(rows)

    def _densities_of(self, distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        reach = self.kth_distances.take(rows)
        return 1 / (np.maximum(reach, distances, out=reach).mean(axis=1) + LEAST_REACH)

    def _scores_of(self, own_densities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return -self.densities.take(rows).mean(axis=1) / own_densities


def _by_spans(compute: Callable[[slice], np.ndarray], shape: tuple[int, ...], threads: int) -> np.ndarray:
    """On threads, and in pieces that stay in cache."""
    quietly = np.errstate(all="ignore")(compute)
    return np.concatenate(run(quietly, spans(shape[0], PAIRS_PER_TASK // shape[1]), threads))
