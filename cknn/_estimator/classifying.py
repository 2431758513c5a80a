"""The methods of a classifier, whichever neighbours vote."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from cknn._estimator.base import model_of
from cknn._estimator.voting import Voting, given_filters
from cknn._inputs.labels import merge_classes
from cknn._model.labels import check_class_weight
from cknn._model.outputs import AnyLabels, OutputLabels, encode_outputs
from cknn._vote.vote import Output
lazy from cknn.metrics import accuracy_score

# Looking a member up on its enum would be a tenth of the time of a one-row prediction.
_LABELS = Output.LABELS
_PROBABILITIES = Output.PROBABILITIES


class Classifier(Voting):
    class_weight: Any

    _COLUMNS = AnyLabels
    _SETTINGS = (*Voting._SETTINGS, "class_weight")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Index a copy of the training rows. Labels are integers, booleans, whole floats or strings.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(2).fit([[0], [1]], ["a", "b"], sample_weight=[1, 3]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        return self._fit(X, y, sample_weight, groups=groups)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Append training rows. The result equals one `fit` on all of them.

        Parameters
        ----------
        classes : array of labels, optional
            Never needed, as a batch may bring new ones. Those that it lists join `classes_` at once.
            With several outputs, a list for each.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(1).partial_fit([[0]], [7]).partial_fit([[5]], [3]).classes_
        array([3, 7])
        """
        return self._partial_fit(X, y, sample_weight, classes, groups=groups)

    def predict(
        self, X: Any, *, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> np.ndarray:
        """The class of each query. With `X=None`, of each training row by the other rows' votes.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [1], [5]], ["a", "b", "c"]).predict(None)
        array(['b', 'a', 'b'], dtype='<U1')
        """
        return self._predict(X, _LABELS, among, same_group, other_group)

    def predict_proba(
        self, X: Any, *, among: Any = None, same_group: Any = None, other_group: Any = None
    ) -> Any:
        """Each class's share of the vote, in the order of `classes_`. `X=None` is as in `predict`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
            With several outputs, a list of these.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(4).fit([[0], [1], [2], [3]], [0, 1, 1, 1]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        return self._predict(X, _PROBABILITIES, among, same_group, other_group)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> float:
        """The accuracy of `predict(X)`. With several outputs, a row is right only if all of them are.

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [5]], [0, 1]).score([[1], [2]], [0, 1])
        0.5
        """
        predicted = self.predict(X, **given_filters(among, same_group, other_group))
        if predicted.ndim == 2:
            y, predicted = np.ones(len(predicted), bool), _are_all_right(y, predicted)
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    @property
    def classes_(self) -> Any:
        """The classes, sorted, in the type that they came in. With several outputs, a list of such arrays."""
        classes = model_of(self).columns.voters.classes
        return list(classes) if isinstance(classes, list) else classes

    @property
    def outputs_2d_(self) -> bool:
        """Whether a row has several labels."""
        return isinstance(model_of(self).columns, OutputLabels)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_label=True)
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_class_weight(self.class_weight)


def _are_all_right(y: Any, predicted: np.ndarray) -> np.ndarray:
    """For each row, whether every output is right."""
    if np.shape(y) != predicted.shape:
        raise ValueError(f"y has shape {np.shape(y)}, but the predictions have {predicted.shape}.")
    (classes, codes), (found, found_codes) = encode_outputs(y), encode_outputs(predicted)
    are_right = np.ones(len(codes), bool)
    for output, pair in enumerate(zip(classes, found, strict=True)):
        _, places, found_places = merge_classes(*pair, ("y", "the predictions"))
        are_right &= places[codes[:, output]] == found_places[found_codes[:, output]]
    return are_right
