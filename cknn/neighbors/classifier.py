"""Classification by the votes of the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.tables import has_no_rows
from cknn._inputs.vectors import as_weights
from cknn.metrics import accuracy_score
from cknn.neighbors.fitted import Fitted
from cknn.neighbors.parameters import check_class_weight, snapshot
from cknn.neighbors.training import Labels, check_weighted_classes, read_labels
from cknn.neighbors.turns import turn_to_change
from cknn.neighbors.vote import Output
from cknn.neighbors.voting import VotingBase, check_some_weight

# Looking a member up on its enum would be a tenth of the time of a one-row prediction.
_LABELS = Output.LABELS
_PROBABILITIES = Output.PROBABILITIES


class KNeighborsClassifier(VotingBase):
    """Predict the class that the k nearest training rows vote for.

    Parameters
    ----------
    n_neighbors : int
        The number of neighbours that vote.
    weights : "uniform", "distance" or callable
        A neighbour's vote: 1; 1 / distance, with exact matches taking the whole vote; or what a function
        returns for an array of distances with one line a query.
    algorithm : "auto", "kd_tree", "ball_tree" or "brute"
        The search, which changes speed only. "ball_tree" is taken as a request for the KD-tree.
    leaf_size : int, optional
        The most rows in a leaf of the tree. It changes speed only.
    p : float
        The power of the Minkowski distance: any number above 0, or inf.
    metric : str, callable or a distance from `cknn.distances`
    metric_params : dict, optional
        Arguments of the distance, such as feature weights `{"w": w}`.
    n_jobs : int, optional
        The number of threads. By default every core that the process may use; negatives are as in joblib.
    verbose : bool
        Show a progress bar on queries that last over a second.
    class_weight : mapping or "balanced", optional
        A factor on each class's votes. The rows of a class of weight 0 are never neighbours.
    tie_break : "first" or "nearest"
        A drawn vote goes to the first in `classes_`, or to the drawn class with the nearest member.
    include_ties : bool
        Let every row at exactly the k-th distance vote, so that the order of the rows does not matter.

    Examples
    --------
    >>> model = KNeighborsClassifier(n_neighbors=3).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1.1], [2.6]])
    array(['no', 'yes'], dtype='<U3')
    """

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
        """Index a copy of the training rows.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
        y : labels of shape (n_samples,)
            Integers, booleans, whole floats or strings.
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's vote. A row of weight 0 is never a neighbour.

        Examples
        --------
        >>> KNeighborsClassifier(2).fit([[0], [1]], ["a", "b"], sample_weight=[1, 3]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        table, names = self._start_fit(X, None)
        classes, codes = read_labels(y, len(table))
        check_weighted_classes(self.class_weight, classes)
        weights = as_weights(sample_weight, len(table))
        labels = Labels.empty(snapshot(self.class_weight)).appended(classes, codes, weights)
        check_some_weight(labels.weights.n_eligible)
        return self._finish_fit(None, table, names, labels)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Append training rows. The result equals one `fit` on all of them.

        `classes` is never needed, as a batch may bring new ones. Those that it lists join `classes_` at once.

        Examples
        --------
        >>> KNeighborsClassifier(1).partial_fit([[0]], [7]).partial_fit([[5]], [3]).classes_
        array([3, 7])
        """
        if has_no_rows(X) and has_no_rows(y):
            return self
        with turn_to_change(self):
            earlier = self._fitted
            table, names = self._start_fit(X, earlier)
            present, codes = read_labels(y, len(table))
            if classes is not None:
                present, places, _ = merge_classes(
                    present, encode_labels(classes, "classes")[0], ("y", "classes")
                )
                codes = places[codes]
            labels = Labels.empty(snapshot(self.class_weight)) if earlier is None else earlier.columns
            labels = labels.appended(present, codes, as_weights(sample_weight, len(table)))
            return self._finish_fit(earlier, table, names, labels)

    def predict(self, X: Any) -> np.ndarray:
        """The class of each query. With `X=None`, of each training row by the other rows' votes.

        Examples
        --------
        >>> KNeighborsClassifier(1).fit([[0], [1], [5]], ["a", "b", "c"]).predict(None)
        array(['b', 'a', 'b'], dtype='<U1')
        """
        fitted, table = self._read_queries(X)
        return self._predict(fitted, table, _LABELS)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, in the order of `classes_`. `X=None` is as in `predict`.

        Examples
        --------
        >>> KNeighborsClassifier(4).fit([[0], [1], [2], [3]], [0, 1, 1, 1]).predict_proba([[0]])
        array([[0.25, 0.75]])
        """
        fitted, table = self._read_queries(X)
        return self._predict(fitted, table, _PROBABILITIES)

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
        return self._require_fitted().columns.voters.classes

    @property
    def outputs_2d_(self) -> bool:
        """Always False, as there is one label a row."""
        self._require_fitted()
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

    def _training_state(self, fitted: Fitted) -> dict[str, Any]:
        labels = fitted.columns
        return {
            **super()._training_state(fitted),
            "classes": labels.voters.classes,
            "codes": labels.sorted_codes(),
        }

    def _restored_columns(self, training: dict[str, Any], n_rows: int) -> Labels:
        class_weight = snapshot(training["settings"]["class_weight"])
        check_class_weight(class_weight)
        classes, places = encode_labels(training["classes"], "classes")
        if not np.array_equal(places, np.arange(len(places))):
            raise ValueError("classes must be sorted and distinct.")
        codes = np.asarray(training["codes"])
        if (
            codes.shape != (n_rows,)
            or codes.dtype.kind != "i"
            or codes.min() < 0
            or codes.max() >= len(classes)
        ):
            raise ValueError(f"codes must be {n_rows} positions among {len(classes)} classes.")
        return Labels.empty(class_weight).appended(
            classes, codes, as_weights(training["sample_weight"], n_rows)
        )
