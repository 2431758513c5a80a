"""scikit-learn's estimator protocol. scikit-learn is imported only in methods that it calls itself."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np

from cknn._inputs.names import FeatureNames, are_text
from cknn.exceptions import NotFittedError, compatible

_ROUTED_METHODS = ("fit", "partial_fit", "predict", "score")


class _RequestSetter:
    """`set_<method>_request`, which an estimator has if that method takes more than X and y."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.method = name.removeprefix("set_").removesuffix("_request")

    def __get__(self, estimator: Any, owner: Any) -> Callable[..., Any]:
        if not owner._metadata_of(self.method):
            raise AttributeError(f"{owner.__name__}.{self.method} takes no metadata.")

        def set_request(estimator: Estimator, **aliases: bool | str | None) -> Any:
            """Ask scikit-learn's metadata routing for the method's arguments, as in `sample_weight=True`."""
            return estimator._request(self.method, aliases)

        return set_request.__get__(estimator, owner)


class _Borrowed:
    """A method of scikit-learn's that fills a table of its diagram, which asks for it by this name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: Any) -> Callable[..., Any]:
        base = getattr(sys.modules.get("sklearn.base"), "BaseEstimator", None)
        return getattr(base, self.name).__get__(estimator, owner)


class Estimator:
    """Parameters are the arguments of `__init__`, which stores each one unchecked under its own name."""

    set_fit_request = _RequestSetter()
    set_partial_fit_request = _RequestSetter()
    set_predict_request = _RequestSetter()
    set_score_request = _RequestSetter()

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

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """scikit-learn's diagram, for notebooks, if that is installed and has not been set to show text."""
        try:
            from sklearn import get_config
            from sklearn.utils import estimator_html_repr
        except ImportError as error:
            raise AttributeError("The diagram needs scikit-learn.") from error
        if get_config()["display"] != "diagram":
            raise AttributeError("scikit-learn is set to show estimators as text.")
        return functools.partial(estimator_html_repr, self)

    _get_params_html = _Borrowed()
    _get_fitted_attr_html = _Borrowed()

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
                # scikit-learn's own classes fit without weights, so a program may mean them for other steps.
                getattr(request, method).add_request(param=name, alias=None if method == "score" else False)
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

    def _as_names_attribute(self, names: FeatureNames) -> np.ndarray:
        if not are_text(names):
            raise AttributeError(f"This {type(self).__name__} was fitted without feature names.")
        return np.array(names, dtype=object)

    @classmethod
    def _metadata_of(cls, method: str) -> list[str]:
        if not hasattr(cls, method):
            return []
        arguments = inspect.signature(getattr(cls, method)).parameters.values()
        named = [each.name for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        return [name for name in named if name not in ("self", "X", "y")]

    def _request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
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
