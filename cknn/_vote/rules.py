"""Check the options of a vote, and what a user's `weights` function returns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cknn._inputs.options import check_flag, check_option
from cknn._inputs.vectors import as_float64, as_reals
from cknn._search.query.lists import NeighbourLists

_RESULT = "The result of the `weights` function"


def check_vote(weights: Any, tie_break: Any, include_ties: Any) -> None:
    if weights is not None and not callable(weights):
        check_option("weights", weights, ("uniform", "distance"), " or a callable")
    check_option("tie_break", tie_break, ("first", "nearest"))
    check_flag("include_ties", include_ties)


def weights_of(weigh: Callable[[np.ndarray], Any], lists: NeighbourLists, k: int) -> np.ndarray:
    """A user's weights, finite and non-negative, for the first k of each line, or all of ragged lines."""
    # The function gets a copy, as some work in place.
    if lists.offsets is None:
        distances = lists.distances[:, :k]
        returned = weigh(distances.copy())
        # As in scikit-learn, None stands for equal weights.
        weights = np.ones(distances.shape) if returned is None else as_reals(returned, _RESULT)
        _check_shape(weights.shape, distances.shape)
        lengths = np.full(len(distances), distances.shape[1])
    else:
        distances, lengths = lists.distances, np.diff(lists.offsets)
        lines = np.empty(len(lists), object)
        NeighbourLists(distances, lists.rows, lists.offsets).split_into(lines, distances.copy())
        if (returned := weigh(lines)) is None:
            return np.ones(len(distances))
        _check_shape((len(returned),) if hasattr(returned, "__len__") else (), lines.shape)
        for line, length in zip(returned, lengths.tolist(), strict=True):
            _check_shape(np.shape(line), (length,))
        weights = as_reals(np.concatenate(list(returned)), _RESULT)
    weights = as_float64(weights)
    if not weights.min(initial=0) >= 0:
        place = np.argmin(weights >= 0)
        raise ValueError(
            f"The `weights` function must return non-negative numbers, but gave {weights.flat[place]} "
            f"for the distance {distances.flat[place]}."
        )
    if weights.max(initial=0) == math.inf:
        # As 1 / distance does at an exact match: those rows take the whole vote.
        infinite = weights == math.inf
        line_of = np.arange(len(lengths)).repeat(lengths).reshape(weights.shape)
        weights = np.where(np.isin(line_of, line_of[infinite]), infinite, weights)
    return weights


def _check_shape(returned: tuple[int, ...], given: tuple[int, ...]) -> None:
    if returned != given:
        raise ValueError(
            f"The `weights` function must return the shape that it is given, {given}, but gave {returned}."
        )
