"""Classification and regression by the training rows within a radius."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.classifying import Classifier
from cknn._estimator.regressing import Regressor
from cknn._estimator.voting import RadiusVotingBase
from cknn._inputs.labels import listed, quoted
from cknn._model.model import Model
from cknn._vote.vote import Output
from cknn.exceptions import warn


class RadiusNeighborsClassifier(Classifier, RadiusVotingBase):
    """Predict the class that the training rows within a radius vote for.

    Parameters
    ----------
    outlier_label : label, list with one for each output, or "most_frequent", optional
        The prediction for a query that has no neighbour. Without it, such a query raises `ValueError`.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label=1).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    >>> model.predict([[0.9], [50]])
    array([0, 1])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[[np.ndarray], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        tie_break: str = "first",
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.outlier_label = outlier_label
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.class_weight = class_weight
        self.tie_break = tie_break

    @property
    def outlier_label_(self) -> list | None:
        """Each output's label for a query that has no neighbour."""
        return self._outlier_labels(model_of(self))

    def _completed(self, model: Model) -> Model:
        if not self._takes_most_frequent():
            self._outlier_labels(model)
        return model

    def _takes_most_frequent(self) -> bool:
        return isinstance(self.outlier_label, str) and self.outlier_label == "most_frequent"

    def _outlier_labels(self, model: Model) -> list | None:
        if self.outlier_label is None:
            return None
        if self._takes_most_frequent():
            return list(model.most_frequent)
        classes = _for_each_output(model.columns.voters.classes)
        labels = (
            list(self.outlier_label) if _is_list(self.outlier_label) else [self.outlier_label] * len(classes)
        )
        if len(labels) != len(classes):
            raise ValueError(
                f"The length of outlier_label: {self.outlier_label} is inconsistent with the output length: "
                f"{len(classes)}."
            )
        for own, label in zip(classes, labels, strict=True):
            _check_outlier_label(own, label)
        return labels

    def _fill_outliers(self, model: Model, output: Output, result: Any, outliers: np.ndarray) -> Any:
        labels = self._outlier_labels(model)
        if labels is None:
            raise ValueError(
                f"No neighbors found for test samples {listed(outliers)}, so no class has a vote. "
                "Use a larger radius, or give an outlier_label."
            )
        classes = _for_each_output(model.columns.voters.classes)
        matches = [own == label for own, label in zip(classes, labels, strict=True)]
        for label, is_label in zip(labels, matches, strict=True):
            if not is_label.any():
                warn(
                    f"Outlier label {label} is not in training classes. "
                    "All class probabilities of outliers will be assigned with 0."
                )
        if output == Output.PROBABILITIES:
            for shares, is_label in zip(_for_each_output(result), matches, strict=True):
                shares[outliers] = is_label
            return result
        if result.dtype.kind in "US":  # The label may be longer than any class.
            result = result.astype(np.result_type(result, np.array(labels)), copy=False)
        result[outliers] = np.array(labels, result.dtype)
        return result


class RadiusNeighborsRegressor(Regressor, RadiusVotingBase):
    """Predict the weighted mean of the targets within a radius. With none there, warn and predict NaN.

    Examples
    --------
    >>> RadiusNeighborsRegressor(radius=1).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[[np.ndarray], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fill_outliers(self, model: Model, output: Output, result: Any, outliers: np.ndarray) -> Any:
        warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        for values in result if output == Output.MEANS_AND_STDS else [result]:
            values[outliers] = np.nan
        return result


def _for_each_output(values: Any) -> list:
    return values if isinstance(values, list) else [values]


def _is_list(label: Any) -> bool:
    return np.iterable(label) and not isinstance(label, str | bytes)


def _check_outlier_label(classes: np.ndarray, label: Any) -> None:
    """Refuse a label that the predictions' type would change."""
    if _is_list(label):
        raise TypeError(f"The outlier_label of classes {classes} is supposed to be a scalar, got {label}.")
    if classes.dtype.kind in "UTS":
        fits = isinstance(label, bytes if classes.dtype.kind == "S" else str)
    else:
        try:
            with np.errstate(invalid="ignore"):
                held = np.array([label]).astype(classes.dtype)[0]
            fits = held == label or (held != held and label != label)
        except ValueError, TypeError, OverflowError:
            fits = False
    if not fits:
        raise TypeError(
            f"The dtype of outlier_label {quoted(label)} is inconsistent with classes {classes} in y, "
            f"which are {classes.dtype}."
        )
