"""Classification by the votes of the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.voting import VotingBase
from cknn._model.labels import Labels, check_class_weight
from cknn._vote.vote import Output
from cknn.metrics import accuracy_score

# Looking a member up on its enum would be a tenth of the time of a one-row prediction.
_LABELS = Output.LABELS
_PROBABILITIES = Output.PROBABILITIES


class KNeighborsClassifier(VotingBase):
    """Predict the class that the k nearest training rows vote for.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.1], [2.6]])
    array(['no', 'yes'], dtype='<U3')
    """

    _COLUMNS = Labels
    _SETTINGS = (*VotingBase._SETTINGS, "class_weight")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        tie_break: str = "first",
        include_ties: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.include_ties = include_ties

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index a copy of the training rows. Labels are integers, booleans, whole floats or strings.

        Examples
        --------
        >>> KNeighborsClassifier(2).fit([[0], [1]], ["a", "b"], sample_weight=[1, 3]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        return self._fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Append training rows. The result equals one `fit` on all of them.

        Parameters
        ----------
        classes : array of labels, optional
            Never needed, as a batch may bring new ones. Those that it lists join `classes_` at once.

        Examples
        --------
        >>> KNeighborsClassifier(1).partial_fit([[0]], [7]).partial_fit([[5]], [3]).classes_
        array([3, 7])
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each query. With `X=None`, of each training row by the other rows' votes.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> KNeighborsClassifier(1).fit([[0], [1], [5]], ["a", "b", "c"]).predict(None)
        array(['b', 'a', 'b'], dtype='<U1')
        """
        return self._predict(X, _LABELS)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`. `X=None` is as in `predict`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)

        Examples
        --------
        >>> KNeighborsClassifier(4).fit([[0], [1], [2], [3]], [0, 1, 1, 1]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        return self._predict(X, _PROBABILITIES)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict(X)`.

        Examples
        --------
        >>> KNeighborsClassifier(1).fit([[0], [5]], [0, 1]).score([[1], [2]], [0, 1])
        0.5
        """
        return accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted, in the type that they came in."""
        return model_of(self).columns.voters.classes

    @property
    def outputs_2d_(self) -> bool:
        """Always False, as there is one label a row."""
        model_of(self)
        return False

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_class_weight(self.class_weight)
