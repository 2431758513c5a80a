"""Check and copy the estimators' parameters. Those of the distance are checked by `resolve_metric`."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from cknn._inputs.names import FeatureNames
from cknn._inputs.options import as_count, check_option
from cknn._inputs.vectors import as_reals
from cknn.distances._resolve import ordered_params

# The rows that are in a model were indexed and weighed under these.
_FIXED_BY_FIRST_BATCH = ("metric", "p", "metric_params", "class_weight")


def check_search(algorithm: Any, leaf_size: Any, n_neighbors: Any) -> None:
    check_option("algorithm", algorithm, ("auto", "kd_tree", "ball_tree", "brute"))
    if leaf_size is not None:
        as_count("leaf_size", leaf_size)
    if n_neighbors is not None:
        as_count("n_neighbors", n_neighbors)


def settings_of(estimator: Any, parameters: tuple[str, ...], names: FeatureNames) -> dict[str, Any]:
    """A copy of these parameters, as they apply to columns of these names."""
    settings = {name: snapshot(getattr(estimator, name)) for name in parameters}
    settings["metric_params"] = ordered_params(settings["metric"], settings["metric_params"], names)
    return settings


def check_unchanged(estimator: Any, settings: dict[str, Any], names: FeatureNames) -> None:
    for name in _FIXED_BY_FIRST_BATCH:
        if name in settings and (now := getattr(estimator, name)) is not settings[name]:
            now = ordered_params(estimator.metric, now, names) if name == "metric_params" else now
            if not is_same(now, settings[name]):
                raise ValueError(
                    f"{name} has changed since the model was fitted, so partial_fit cannot add to it. "
                    f"Set it back to {settings[name]!r:.60}, or call fit with all the rows."
                )


def is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(is_same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(is_same, a, b, strict=True))
    if hasattr(a, "__array__") or hasattr(b, "__array__"):
        return np.shape(a) == np.shape(b) and bool(np.all((np.asarray(a) == np.asarray(b)) | (a != a)))
    return a is b or a == b


def snapshot(setting: Any) -> Any:
    """A mapping copied with the numbers that it holds, so that later changes do not reach the model."""
    if not isinstance(setting, Mapping):
        return setting
    return {key: _copy_of_data(value) for key, value in setting.items()}


def _copy_of_data(value: Any) -> Any:
    """Not a deep copy, as a user's distance may be given any object, such as a lock or a counter."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) in (list, tuple):
        return type(value)(map(_copy_of_data, value))
    return copy.copy(value) if isinstance(value, list) or hasattr(value, "__array__") else value


def as_radius(radius: Any, n_queries: int | None = None, is_signed: bool = False) -> np.ndarray:
    """A number, not negative unless the distance is signed; given `n_queries`, also one for each query."""
    radii = as_reals(radius, "radius")
    if radii.ndim and radii.shape != (n_queries,):
        each = "" if n_queries is None else f", or one for each of the {n_queries} queries"
        raise ValueError(f"radius must be one number{each}, but has shape {radii.shape}.")
    is_allowed = radii >= (-np.inf if is_signed else 0)
    if not is_allowed.all():
        row = int(np.argmin(is_allowed))
        found = f"{radii[row]} at row {row}" if radii.ndim else repr(radius)
        raise ValueError(f"radius must be a {'' if is_signed else 'non-negative '}number, got {found}.")
    return np.array(radii, np.float64, order="C")
