"""Turn an estimator's `metric`, `p` and `metric_params` into the Metric that the search runs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from cknn._inputs.names import FeatureNames, in_column_order
from cknn._search.distance.metric import Metric
from cknn.distances._builtin import RECORDS
from cknn.distances._builtin.minkowski import checked_power
from cknn.distances._c_signatures import is_c_function
from cknn.distances._calls import call_on_pairs
from cknn.distances._record import Arguments, Record
from cknn.distances.blocks import VectorizedDistance
from cknn.distances.pointers import CompiledDistance

# These may name only some of the columns.
_READ_BY_SCHEMA = ("categorical", "ranges")


def record_of(metric: Any) -> Record:
    """The record of any `metric` argument. That of an unknown name refuses to make a Metric."""
    if isinstance(metric, str):
        return RECORDS.get(metric) or Record((), _refuse_name)
    # The tree's boxes have no place for NaN.
    return Record((), _users_own, allows_nan=not getattr(metric, "monotone", False))


def ordered_params(metric: Any, metric_params: Any, names: FeatureNames) -> Any:
    """A built-in distance's parameters, with those that are labelled by column in the columns' order."""
    if not isinstance(metric, str) or not isinstance(metric_params, Mapping):
        return metric_params
    return {
        key: value if key in _READ_BY_SCHEMA else in_column_order(value, names, f"metric_params[{key!r}]")
        for key, value in metric_params.items()
    }


def check_weights_suit(metric: Any, weights: Any) -> None:
    if isinstance(weights, str) and weights == "distance":
        check_unsigned(
            metric, 'weights="distance"', ' Use "uniform", or a function such as np.exp(-distances).'
        )


def check_unsigned(metric: Any, user: str, advice: str = "") -> None:
    if record_of(metric).is_signed:
        raise ValueError(f"metric {metric!r} can be negative, so {user} cannot take it.{advice}")


def resolve_metric(
    metric: Any,
    p: float | None,
    metric_params: Mapping | None,
    n_features: int,
    names: FeatureNames = None,
    schema: Any = None,
) -> Metric:
    """The Metric, whose `name` and `params` are scikit-learn's effective metric and its parameters."""
    if metric_params is not None and not isinstance(metric_params, Mapping):
        raise TypeError(f"metric_params must be a dict or None, got {type(metric_params).__name__}.")
    if p is not None:
        checked_power(p)
    record = record_of(metric)
    for key in metric_params or ():
        if record.names and key not in record.parameters:
            accepted = " and ".join(record.parameters) or "none"
            raise ValueError(f"metric_params has {key!r}, but metric {metric!r} takes {accepted}.")
    resolved = record.make(Arguments(metric, n_features, dict(metric_params or {}), p, names, schema))
    resolved.feature_names = names
    return resolved


def _refuse_name(given: Arguments) -> Metric:
    raise ValueError(f"metric must be a function or one of {', '.join(sorted(RECORDS))}; got {given.name!r}.")


def _users_own(given: Arguments) -> Metric:
    metric: Any = given.name
    params = given.params
    make = partial(Metric, metric, given.n_features, params, allows_nan=record_of(metric).allows_nan)
    if isinstance(metric, CompiledDistance):
        if params:
            raise ValueError("A compiled distance takes no metric_params. Use compiled(function, data=...).")
        return make(callback=metric.function_address, data=metric.data_address, monotone=metric.monotone)
    if isinstance(metric, VectorizedDistance):
        return make(block=partial(metric.block, **params))
    if hasattr(metric, "pairwise") and not callable(metric):  # scikit-learn's DistanceMetric
        return make(block=partial(VectorizedDistance(metric.pairwise).block, **params))
    if is_c_function(metric):
        raise TypeError("metric is a C function. Pass it as cknn.distances.compiled(function).")
    if callable(metric):
        return make(block=partial(call_on_pairs, partial(metric, **params) if params else metric))
    raise TypeError(f"metric must be a name, a function or a cknn.distances object, got {metric!r}.")
