"""The classifier whose training rows stay on Dask's workers."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._vote.vote import Output
from cknn.distributed._base import DaskNeighborsBase
from cknn.distributed._scores import confusion
from cknn.neighbors.classifier import KNeighborsClassifier


class DaskKNeighborsClassifier(DaskNeighborsBase):
    """`KNeighborsClassifier` for Dask arrays and frames, with the same parameters and the same answers.

    Queries held in memory give NumPy arrays. Dask queries, and `X=None`, give lazy Dask arrays.
    `n_jobs` has no effect: each task uses the one thread that its worker gives it.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(8, chunks=3).reshape(-1, 1)
    >>> DaskKNeighborsClassifier(n_neighbors=3).fit(X, X[:, 0] // 4).predict([[1.5], [6]])
    array([0, 1])
    """

    _LOCAL = KNeighborsClassifier
    __init__ = KNeighborsClassifier.__init__

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of X where it is, and wait until that is done.

        Rows are matched by position, so `y` and `sample_weight` may be partitioned differently.
        Columns of one frame are read from one evaluation of that frame.
        """
        return self._fit(X, has_classes=True, y=y, sample_weight=sample_weight)

    def predict(self, X: Any) -> Any:
        """The class of each query."""
        model = self._require_model()
        return self._vote(model, X, Output.LABELS, [_classes_of(model)[:0]])[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`."""
        model = self._require_model()
        return self._vote(model, X, Output.PROBABILITIES, [np.empty((0, len(_classes_of(model))))])[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)`."""
        return confusion(y, self.predict(X), sample_weight=sample_weight).accuracy()

    @property
    def classes_(self) -> np.ndarray:
        """The classes of all the partitions, sorted."""
        return _classes_of(self._require_model())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags


def _classes_of(model: Any) -> np.ndarray:
    return model.training.values.classes
