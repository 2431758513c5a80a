"""Check the options of a vote, and what a user's `weights` function returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._inputs.options import check_flag, check_option
from cknn._inputs.vectors import as_float64, as_reals


def check_vote(weights: Any, tie_break: Any, include_ties: Any) -> None:
    if weights is not None and not callable(weights):
        check_option("weights", weights, ("uniform", "distance"), " or a callable")
    check_option("tie_break", tie_break, ("first", "nearest"))
    check_flag("include_ties", include_ties)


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
