"""Minkowski distances for any p, under all their names, and the squared Euclidean one."""

import math
import numbers
from typing import Any

from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record
from cknn.exceptions import warn

_NAMES_OF_POWER = {
    1.0: ("manhattan", "l1", "cityblock", "taxicab"),
    2.0: ("euclidean", "l2"),
    math.inf: ("chebyshev", "infinity", "linf"),
}
_POWER_OF_NAME = {name: power for power, names in _NAMES_OF_POWER.items() for name in names}
_NORM_OF_POWER = {1.0: "absolutes", 2.0: "squares", math.inf: "largest"}


def checked_power(p: Any) -> Any:
    if not isinstance(p, numbers.Real) or isinstance(p, bool):
        raise TypeError(f"p must be a number above 0, or inf; got {p!r}.")
    if not float(p) > 0:
        raise ValueError(f"p must be a number above 0, or inf; got {p!r}.")
    return p


def _of_power(given: Arguments, p: float, formula: str = "minkowski") -> Metric:
    weights = given.feature_weights()
    is_gap = given.n_features == 1 and weights is None  # In one column, every p gives the gap itself.
    return Metric(
        given.name,
        given.n_features,
        given.params,
        formula=("_formulas.minkowski_simd", formula),
        norm=_NORM_OF_POWER.get(p, "absolutes" if is_gap else "powers"),
        p=p,
        weights=weights,
        takes_sparse=True,
    )


def _of_any_power(given: Arguments) -> Metric:
    """Its name and parameters are those that scikit-learn calls effective."""
    if "p" in given.params and given.p is not None:
        warn(SyntaxWarning("Parameter p is found in metric_params, so the estimator's own p is ignored."))
    p, w = checked_power(given.params.get("p", given.p)), given.params.get("w")
    if w is None and p in _NAMES_OF_POWER:
        return _of_power(Arguments(_NAMES_OF_POWER[p][0], given.n_features, {}, p), float(p))
    return _of_power(Arguments("minkowski", given.n_features, {"p": p, "w": w}, p), float(p))


RECORDS = (
    Record(("minkowski", "p"), _of_any_power, ("p", "w")),
    Record(tuple(_POWER_OF_NAME), lambda given: _of_power(given, _POWER_OF_NAME[given.name]), ("w",)),
    Record(("sqeuclidean",), lambda given: _of_power(given, 2, "sqeuclidean"), ("w",)),
)
