"""scikit-learn's estimator protocol. scikit-learn is imported only in methods that it calls itself."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np

from cknn.exceptions import NotFittedError, compatible

_ROUTED_METHODS = ("fit", "partial_fit", "predict", "score")


class Estimator:
    """Parameters are the arguments of `__init__`, which stores each one unchecked under its own name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also those of a parameter that is an estimator."""
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                params.update({f"{name}__{key}": inner for key, inner in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters by name, and return the estimator."""
        known = self._defaults()
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"Invalid parameter {key!r} for estimator {self!r}. Valid parameters are: {list(known)}."
                )
        for key in sorted(params):  # "name" sorts before "name__inner"
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        defaults = self._defaults()
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def get_metadata_routing(self) -> Any:
        """Which extra arguments, such as `sample_weight`, scikit-learn's meta-estimators should pass on."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        # scikit-learn's `clone` carries an attribute of this name over.
        if hasattr(self, "_metadata_request"):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _ROUTED_METHODS:
            for name in self._metadata_of(method):
                getattr(request, method).add_request(param=name, alias=None)
        return request

    @classmethod
    @functools.lru_cache(maxsize=64)
    def _defaults(cls) -> dict[str, Any]:
        """The default of each parameter, sorted by name."""
        arguments = sorted(inspect.signature(cls).parameters.items())
        return {
            name: argument.default for name, argument in arguments if argument.kind != argument.VAR_KEYWORD
        }

    def _refuse_unfitted(self) -> NoReturn:
        message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it."
        raise compatible(NotFittedError, message)

    def _as_names_attribute(self, names: tuple[str, ...] | None) -> np.ndarray:
        if names is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without feature names.")
        return np.array(names, dtype=object)

    def _metadata_of(self, method: str) -> list[str]:
        if not hasattr(self, method):
            return []
        arguments = inspect.signature(getattr(self, method)).parameters.values()
        named = [each.name for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return [name for name in named if name not in ("X", "y")]

    def _request(self, method: str, aliases: Mapping[str, bool | str | None]) -> Self:
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "This method is only available when metadata routing is enabled, "
                "by sklearn.set_config(enable_metadata_routing=True)."
            )
        accepted = self._metadata_of(method)
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if name not in accepted:
                raise TypeError(f"Unexpected args: {name!r} in {method}, which takes {accepted}.")
            if alias is not UNCHANGED:
                getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request = request
        return self
