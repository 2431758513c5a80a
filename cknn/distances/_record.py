"""What a built-in distance states about itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cknn._inputs.cells import as_numbers
from cknn._inputs.names import FeatureNames
from cknn._search.distance.metric import Metric


class Arguments(NamedTuple):
    """What the user chose. `params` has only keys that the record takes, in the order of the columns."""

    name: str
    n_features: int
    params: dict[str, Any]
    p: Any  # the estimator's own
    names: FeatureNames = None
    schema: Any = None  # what was learnt of the columns, if the record has one

    def feature_weights(self) -> np.ndarray | None:
        """The parameter `w`, checked. It takes the given one's place in `params`."""
        if self.params.get("w") is None:
            return None
        title, cells = "metric_params['w']", np.asanyarray(self.params["w"])
        if cells.shape != (self.n_features,):
            raise ValueError(
                f"{title} needs one weight for each of {self.n_features} features, "
                f"but has shape {cells.shape}."
            )
        weights = self.params["w"] = np.array(as_numbers(cells[np.newaxis], title)[0], dtype=np.float64)
        bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(bad):
            raise ValueError(
                f"{title} must be finite and not negative, but weight {bad[0]} is {weights[bad[0]]}."
            )
        if not weights.any():
            raise ValueError(f"{title} is all zeros, so every distance would be the same.")
        return weights


class Record(NamedTuple):
    """`make` checks the parameters. Its Metric says how to measure, how to bound, and what to allow."""

    names: tuple[str, ...]
    make: Callable[[Arguments], Metric]
    parameters: tuple[str, ...] = ()
    # For scikit-learn's tags, which are read before there is any data.
    allows_nan: bool = False
    is_precomputed: bool = False
    is_signed: bool = False  # whether a distance can be below 0
    has_schema: bool = False  # whether it reads text and dates too
    # Given the rows and the parameters of a model that an earlier version saved, gives what `make` accepts.
    migrate: Callable[[np.ndarray, dict], tuple[np.ndarray, dict]] | None = None
