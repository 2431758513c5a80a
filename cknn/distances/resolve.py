"""Turn an estimator's `metric`, `p` and `metric_params` into the Metric that the search runs."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cknn._inputs.cells import as_numbers
from cknn._search import Metric
from cknn.distances._calls import call_on_pairs
from cknn.distances.blocks import VectorizedDistance
from cknn.distances.named import NAMED_PARAMS, named_metric
from cknn.distances.pointers import CompiledDistance
from cknn.distances.providers import is_c_function
from cknn.exceptions import warn

_NAME_OF_POWER = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}
_POWER_OF_NAME = {name: power for power, name in _NAME_OF_POWER.items()} | {
    "l1": 1.0,
    "cityblock": 1.0,
    "taxicab": 1.0,
    "l2": 2.0,
    "infinity": math.inf,
    "linf": math.inf,
}
_ACCEPTED_PARAMS = {
    "minkowski": ["p", "w"],
    "p": ["p", "w"],
    **{name: ["w"] for name in (*_POWER_OF_NAME, "sqeuclidean", "hamming")},
    **{name: [] for name in ("cosine", "haversine", "precomputed")},
    **NAMED_PARAMS,
}


def resolve_metric(metric: Any, p: float | None, metric_params: Mapping | None, n_features: int) -> Metric:
    """The Metric, whose `name` and `params` are scikit-learn's effective metric and its parameters."""
    if metric_params is not None and not isinstance(metric_params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, got {type(metric_params).__name__}.")
    params = dict(metric_params or {})
    if p is not None:
        _check_power(p)
    if isinstance(metric, str):
        return _built_in(metric, p, params, n_features)
    if isinstance(metric, CompiledDistance):
        if params:
            raise ValueError("A compiled distance takes no metric_params. Use compiled(function, data=...).")
        return Metric(
            "compiled",
            n_features,
            function=metric.function_address,
            data=metric.data_address,
            monotone=metric.monotone,
            owner=metric,
            name=metric,
            params=params,
        )
    if isinstance(metric, VectorizedDistance):
        block = partial(metric.block, **params)
    elif hasattr(metric, "pairwise") and not callable(metric):  # scikit-learn's DistanceMetric
        block = partial(VectorizedDistance(metric.pairwise).block, **params)
    elif is_c_function(metric):
        raise TypeError("metric is a C function. Pass it as cknn.distances.compiled(function).")
    elif callable(metric):
        block = partial(call_on_pairs, partial(metric, **params) if params else metric)
    else:
        raise TypeError(f"metric must be a name, a function or a cknn.distances object, got {metric!r}.")
    return Metric("block", n_features, block=block, name=metric, params=params)


def _built_in(name: str, p: float | None, params: dict[str, Any], n_features: int) -> Metric:
    if name not in _ACCEPTED_PARAMS:
        known = ", ".join(sorted(_ACCEPTED_PARAMS))
        raise ValueError(f"metric must be a function or one of {known}; got {name!r}.")
    accepted = _ACCEPTED_PARAMS[name]
    for key in params:
        if key not in accepted:
            raise ValueError(
                f"metric_params has {key!r}, but metric {name!r} takes {' and '.join(accepted) or 'none'}."
            )
    weights = None
    if params.get("w") is not None:
        weights = params["w"] = _as_feature_weights(params["w"], n_features)
    if name in NAMED_PARAMS:
        return named_metric(name, params, n_features)
    if "p" in accepted:
        p = _chosen_power(p, params)
        if weights is None and p in _NAME_OF_POWER:
            return Metric("minkowski", n_features, p=float(p), name=_NAME_OF_POWER[p], params={})
        params = {"p": p, "w": weights}
        return Metric("minkowski", n_features, p=float(p), weights=weights, name="minkowski", params=params)
    if name in _POWER_OF_NAME:
        return Metric(
            "minkowski", n_features, p=_POWER_OF_NAME[name], weights=weights, name=name, params=params
        )
    if name == "haversine" and n_features != 2:
        raise ValueError(
            f"metric 'haversine' needs 2 features, latitude and longitude in radians, but X has {n_features}."
        )
    return Metric(name, n_features, weights=weights, name=name, params=params)


def _chosen_power(p: float | None, params: dict[str, Any]) -> float:
    if "p" not in params:
        return _check_power(p)
    if p is not None:
        warn(SyntaxWarning("Parameter p is found in metric_params, so the estimator's own p is ignored."))
    return _check_power(params["p"])


def _check_power(p: Any) -> float:
    if not isinstance(p, numbers.Real) or isinstance(p, bool):
        raise TypeError(f"p must be a number above 0, or inf; got {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be a number above 0, or inf; got {p!r}.")
    return p  # type: ignore[return-value]


def _as_feature_weights(w: Any, n_features: int) -> np.ndarray:
    name = "metric_params['w']"
    cells = np.asanyarray(w)
    if cells.shape != (n_features,):
        raise ValueError(
            f"{name} needs one weight for each of {n_features} features, but has shape {cells.shape}."
        )
    weights = np.array(as_numbers(cells[np.newaxis], name, range(n_features))[0], dtype=np.float64)
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise ValueError(f"{name} must be finite and not negative, but weight {bad[0]} is {weights[bad[0]]}.")
    if not weights.any():
        raise ValueError(f"{name} is all zeros, so every distance would be the same.")
    return weights
