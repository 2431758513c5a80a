"""The candidates that a parameter grid stands for."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cknn._estimator.voting import VotingBase
from cknn._inputs.options import as_count

# A k may be given twice, but an iterator that only repeats itself must be stopped.
_MOST_REPEATS = 10_000
VOTE_RULES = ("weights", "tie_break", "include_ties")


class Candidate:
    """A value for each of the grid's parameters other than k.

    `asked_ks` are the user's, in their order, or None for the default ones. `rules` is the final estimator.
    """

    def __init__(self, estimator: Any, params: dict[str, Any], place: tuple[int, ...]) -> None:
        self._estimator = estimator
        self.params = params
        self._place = place
        self.earlier_steps, self.rules, self.prefix = split_pipeline(_copy_with(estimator, params))
        check_final_step(self.rules)
        self.k_name = self.prefix + "n_neighbors"
        self.asked_ks: np.ndarray | None = None
        self.rules.n_neighbors = 1
        self.rules._check_parameters()

    @property
    def class_weight(self) -> Any:
        return getattr(self.rules, "class_weight", None)

    def unfitted(self, k: int) -> Any:
        """A fresh copy of the estimator, with these parameters and this number of neighbours."""
        model = _copy_with(self._estimator, self.params)
        split_pipeline(model)[1].n_neighbors = k
        return model

    def params_with(self, k: int) -> dict[str, Any]:
        return dict(sorted({**self.params, self.k_name: k}.items()))

    def order(self, k: int) -> tuple[int, ...]:
        """Sorts as GridSearchCV's list does: by each parameter in the order of their names."""
        n_before = 1 + sum(name < self.k_name for name in self.params)
        return (*self._place[:n_before], k, *self._place[n_before:])

    def search_key(self, shares_class_weights: bool) -> tuple:
        """Equal for candidates that find the same neighbours."""
        names = (*VOTE_RULES, "class_weight") if shares_class_weights else VOTE_RULES
        of_vote = {self.prefix + name for name in names}
        weights = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        return (
            frozenset(label for label, weight in weights.items() if weight == 0),  # these are no neighbours
            *(
                (name, type(value), value if isinstance(value, str | int | float | np.number) else id(value))
                for name, value in self.params.items()
                if name not in of_vote
            ),
        )


def make_candidates(
    estimator: Any, param_grid: Any, ks: Iterable[int] | None, n_rows: int
) -> list[Candidate]:
    grids = [{}] if param_grid is None else [param_grid] if isinstance(param_grid, Mapping) else param_grid
    if not isinstance(grids, Sequence) or not grids or not all(isinstance(grid, Mapping) for grid in grids):
        raise TypeError(
            f"param_grid must be a dict of lists, or a list of such dicts, got {param_grid!r:.80}."
        )
    given_ks = None if ks is None else _checked_ks(ks, n_rows)
    k_name = split_pipeline(estimator)[2] + "n_neighbors"
    candidates = []
    for number, grid in enumerate(grids):
        for name, values in grid.items():
            _check_values(name, values)
        if k_name in grid and ks is not None:
            raise ValueError(f"The values of k are given twice: as ks, and as {k_name!r} in param_grid.")
        own_ks = _checked_ks(grid[k_name], n_rows) if k_name in grid else given_ks
        names = sorted(set(grid) - {k_name})
        for chosen in itertools.product(*(list(enumerate(grid[name])) for name in names)):
            params = {name: value for name, (_, value) in zip(names, chosen, strict=True)}
            candidate = Candidate(estimator, params, (number, *(place for place, _ in chosen)))
            if candidate.k_name in params:
                raise ValueError(
                    f"param_grid replaces the step that has {candidate.k_name!r}. Give it as ks."
                )
            candidate.asked_ks = own_ks
            candidates.append(candidate)
    return candidates


def split_pipeline(estimator: Any) -> tuple[list, Any, str]:
    """The transformers that come first, the final estimator, and the prefix of its parameters' names."""
    # A program that has not loaded this module holds no Pipeline.
    module = sys.modules.get("sklearn.pipeline")
    earlier_steps, prefix = [], ""
    while module is not None and isinstance(estimator, module.Pipeline):
        *steps, (name, estimator) = estimator.steps
        earlier_steps += [step for _, step in steps if step is not None and not isinstance(step, str)]
        prefix += f"{name}__"
    return earlier_steps, estimator, prefix


def check_final_step(final: Any) -> None:
    if not isinstance(final, VotingBase):
        raise TypeError(
            "estimator must be cknn's KNeighborsClassifier or KNeighborsRegressor, "
            f"or a Pipeline that ends in one; got {final!r} from {type(final).__module__}."
        )


def _copy_with(estimator: Any, params: dict[str, Any]) -> Any:
    if isinstance(estimator, VotingBase) and not any("__" in name for name in params):
        return type(estimator)(**estimator.get_params(deep=False)).set_params(**params)
    from sklearn.base import clone

    return clone(estimator).set_params(**clone(params, safe=False))


def _check_values(name: Any, values: Any) -> None:
    is_list = values.ndim == 1 if isinstance(values, np.ndarray) else isinstance(values, Sequence)
    if not isinstance(name, str) or not is_list or isinstance(values, str | bytes):
        raise TypeError(
            f"param_grid must give each name a list of values, but gives {name!r} {values!r:.60}."
        )
    if not len(values[:1]):
        raise ValueError(f"param_grid gives {name!r} no values.")


def _checked_ks(ks: Iterable[int], n_rows: int) -> np.ndarray:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be an iterable of integers, such as range(1, 31), got {ks!r}.")
    if isinstance(ks, range) and ks:
        _checked_k(max(ks[0], ks[-1]), n_rows)
    counts, distinct = [], set()
    for k in ks:
        counts.append(_checked_k(k, n_rows))
        distinct.add(counts[-1])
        if len(counts) - len(distinct) > _MOST_REPEATS:
            raise ValueError(f"ks repeats its values over {_MOST_REPEATS:,} times. Give each k once.")
    if not counts:
        raise ValueError("ks is empty: give at least one k.")
    return np.array(counts, np.intp)


def _checked_k(k: Any, n_rows: int) -> int:
    count = as_count("ks", k)
    if count > n_rows:
        raise ValueError(f"ks holds k = {count}, but n_neighbors cannot be above the {n_rows} rows of X.")
    return count
