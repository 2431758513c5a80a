"""The methods of a regressor, whichever neighbours vote."""

from __future__ import annotations

from typing import Any, Self

from cknn._estimator.voting import Voting, given_filters
from cknn._inputs.vectors import as_weights
from cknn._model.targets import Targets, read_targets
from cknn._vote.vote import Output
lazy from cknn.metrics._regression import r2_score

_MEANS = Output.MEANS  # Looking it up on the enum would slow a one-row prediction.


class Regressor(Voting):
    _COLUMNS = Targets

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Index a copy of the training rows.

        Examples
        --------
        >>> from cknn import KNeighborsRegressor
        >>> KNeighborsRegressor(2).fit([[0], [1]], [[0, 4], [4, 8]], sample_weight=[1, 3]).predict([[0]])
        array([[3., 7.]])
        """
        return self._fit(X, y, sample_weight, groups=groups)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Append training rows. The result equals one `fit` on all of them.

        Examples
        --------
        >>> from cknn import KNeighborsRegressor
        >>> KNeighborsRegressor(2).partial_fit([[0]], [1]).partial_fit([[5]], [2]).predict([[0]])
        array([1.5])
        """
        return self._partial_fit(X, y, sample_weight, groups=groups)

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        among: Any = None,
        same_group: Any = None,
        other_group: Any = None,
    ) -> Any:
        """The mean for each query. With `X=None`, for each training row from the other rows.

        Parameters
        ----------
        return_std : bool
            Also give the neighbours' standard deviation about that mean, under the same weights.

        Returns
        -------
        means : ndarray of shape (n_queries,) or (n_queries, n_targets)
        stds : ndarray of the same shape
            Only with `return_std`.

        Examples
        --------
        >>> from cknn import KNeighborsRegressor
        >>> KNeighborsRegressor(2).fit([[0], [1]], [2, 6]).predict([[0]], return_std=True)
        (array([4.]), array([2.]))
        """
        return self._predict(
            X, Output.MEANS_AND_STDS if return_std else _MEANS, among, same_group, other_group
        )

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
        """The coefficient of determination, R², of `predict(X)`, averaged over the targets.

        Examples
        --------
        >>> from cknn import KNeighborsRegressor
        >>> KNeighborsRegressor(1).fit([[0], [5]], [0, 4]).score([[1], [4]], [0, 2])
        -1.0
        """
        predicted = self.predict(X, **given_filters(among, same_group, other_group))
        return r2_score(read_targets(y, len(predicted)), predicted, as_weights(sample_weight, len(predicted)))

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor"
        tags.regressor_tags = RegressorTags()
        return tags
