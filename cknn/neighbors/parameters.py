"""Check and copy the estimators' parameters. Those of the distance are checked by `resolve_metric`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from cknn._inputs.vectors import as_float64, as_reals


def check_search(algorithm: Any, leaf_size: Any, n_neighbors: Any) -> None:
    check_choice("algorithm", algorithm, ("auto", "kd_tree", "ball_tree", "brute"))
    if leaf_size is not None:
        as_count("leaf_size", leaf_size)
    if n_neighbors is not None:
        as_count("n_neighbors", n_neighbors)


def check_vote(weights: Any, tie_break: Any, include_ties: Any) -> None:
    if weights is not None and not callable(weights):
        check_choice("weights", weights, ("uniform", "distance"), " or a callable")
    check_choice("tie_break", tie_break, ("first", "nearest"))
    if not isinstance(include_ties, bool | np.bool_):
        raise TypeError(f"include_ties must be True or False, got {include_ties!r}.")


def check_class_weight(class_weight: Any) -> None:
    if class_weight is None:
        return
    if not isinstance(class_weight, Mapping):
        check_choice("class_weight", class_weight, ("balanced",), " or a mapping from class to weight")
        return
    for label, weight in class_weight.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"class_weight must hold finite, non-negative numbers, but gives class {label!r} {weight!r}."
            )


def check_choice(name: str, value: Any, choices: tuple[str, ...], otherwise: str = "") -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}{otherwise}, got {value!r}.")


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


def as_count(name: str, value: Any) -> int:
    """A positive integer."""
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise NotACount(f"{name} does not take {type(value)} value, enter integer value. Got {value!r}.")
    if value < 1:
        raise ValueError(f"Expected {name} > 0. Got {value}.")
    return int(value)


def checked_k(
    k: Any, n_rows: int, n_eligible: int, leaves_one_out: bool, n_queries: int | None = None
) -> int:
    """The number of neighbours, if each query has that many."""
    k = as_count("n_neighbors", k)
    if k + leaves_one_out <= n_eligible:
        return k
    raise ValueError(
        f"Expected n_neighbors {'<' if leaves_one_out else '<='} n_samples_fit, but n_neighbors = {k}, "
        f"n_samples_fit = {n_eligible}"
        + ("" if n_queries is None else f", n_samples = {n_queries}")
        + (
            f" (not counting {n_rows - n_eligible} training rows of weight zero)"
            if n_eligible < n_rows
            else ""
        )
    )


class NotACount(ValueError, TypeError):
    """scikit-learn's users catch this mistake as a ValueError in `fit`, and as a TypeError in a query."""


def as_radius(radius: Any, n_queries: int | None = None) -> float | np.ndarray:
    """A non-negative number; given `n_queries`, also one for each query."""
    radii = as_reals(radius, "radius")
    if radii.ndim and radii.shape != (n_queries,):
        each = "" if n_queries is None else f", or one for each of the {n_queries} queries"
        raise ValueError(f"radius must be one number{each}, but has shape {radii.shape}.")
    if not (radii >= 0).all():
        row = int(np.argmin(radii >= 0))
        found = f"{radii[row]} at row {row}" if radii.ndim else repr(radius)
        raise ValueError(f"radius must be a non-negative number, got {found}.")
    return as_float64(radii) if radii.ndim else float(radii)


def call_weights(weigh: Callable[[np.ndarray], Any], distances: np.ndarray) -> np.ndarray:
    """A user's weights for these distances, finite and non-negative."""
    # The function gets a copy, as some work in place.
    weights = as_reals(weigh(distances.copy()), "The result of the `weights` function")
    if weights.shape != distances.shape:
        raise ValueError(
            f"The `weights` function must return the shape that it is given, {distances.shape}, "
            f"but returned {weights.shape}."
        )
    weights = as_float64(weights)
    if not weights.min() >= 0:
        place = np.argmin(weights >= 0)
        raise ValueError(
            f"The `weights` function must return non-negative numbers, but gave {weights.flat[place]} "
            f"for the distance {distances.flat[place]}."
        )
    if weights.max() == math.inf:
        # As 1 / distance does at an exact match: those rows take the whole vote.
        infinite = weights == math.inf
        weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights)
    return weights
