"""Reading training rows back, and removing them."""

from __future__ import annotations

from typing import Any, Self

from cknn._estimator.base import NeighborsBase, model_of
from cknn._estimator.locks import lock_for_change
from cknn._float_mode import StandardFloats


class TrainingRowsMixin(NeighborsBase):
    def remove(self, rows: Any) -> Self:
        """Take training rows out. The others keep their numbers, and no number is used again.

        Nothing of a removed row is in a later save or pickle. A class leaves `classes_` with its last row.

        Parameters
        ----------
        rows : row number, array of them, or boolean mask of shape (n_samples_fit_,)
            The rows, none of which may have been removed before. At least one other must remain.

        Examples
        --------
        >>> from cknn import NearestNeighbors
        >>> NearestNeighbors(n_neighbors=1).fit([[0], [3], [4]]).remove([1]).kneighbors([[3]])
        (array([[1.]]), array([[2]]))
        """
        with lock_for_change(self), StandardFloats():
            self._model = self._completed(model_of(self).without(rows, self.n_jobs))
        return self

    def training_data(self, rows: Any = None) -> tuple[Any, Any]:
        """A copy of training rows, and of their labels or targets.

        Parameters
        ----------
        rows : row number, array of them, or boolean mask of shape (n_samples_fit_,), optional
            By default all that have not been removed. A removed row raises `ValueError`.

        Returns
        -------
        X : ndarray or CSR matrix of shape (n_rows, n_features)
            Sparse if the first training rows were.
        y : ndarray, or None for an estimator that takes none

        Examples
        --------
        >>> from cknn import KNeighborsClassifier
        >>> KNeighborsClassifier(1).fit([[0], [3], [4]], ["a", "b", "c"]).training_data([2, 0])
        (array([[4],
               [0]]), array(['c', 'a'], dtype='<U1'))
        """
        with StandardFloats():
            return model_of(self).training_data(rows)
