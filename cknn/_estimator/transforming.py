"""What scikit-learn asks of a transformer: `fit_transform`, the names of its columns, and `set_output`."""

from __future__ import annotations

import sys
from typing import Any, Self

import numpy as np
lazy import narwhals.stable.v2 as nw

from cknn._estimator.base import NeighborsBase, model_of
from cknn._inputs.names import are_text
from cknn._inputs.options import check_option

_CONTAINERS = ("default", "pandas", "polars")


class Transformer(NeighborsBase):
    """A subclass has `fit`, `_transformed` and `_names_out`."""

    def transform(self, X: Any) -> Any:
        """Transform the rows of X.

        Returns
        -------
        sparse matrix, ndarray or frame
            As the class describes, with a line for each row of X.

        Examples
        --------
        >>> from cknn import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [3], [4]]).transform([[5]]).toarray()
        array([[0., 2., 1.]])
        """
        values = self._transformed(X)
        container = vars(self).get("_sklearn_output_config", {}).get("transform")
        if container is None:
            sklearn = sys.modules.get("sklearn")
            container = sklearn.get_config()["transform_output"] if sklearn else "default"
        check_option("The output of transform", container, _CONTAINERS)
        if container == "default":
            return values
        if not isinstance(values, np.ndarray):
            raise ValueError(
                "The transformer outputs a scipy sparse matrix. Try to set the transformer output to a dense "
                f"array or disable {container.capitalize()} output with set_output(transform='default')."
            )
        return _as_frame(values, self.get_feature_names_out().tolist(), container, X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit(X).transform(X)`. `y` is ignored.

        Returns
        -------
        sparse matrix, ndarray or frame

        Examples
        --------
        >>> from cknn import KNeighborsTransformer
        >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3]]).toarray()
        array([[0., 3.],
               [3., 0.]])
        """
        return self.fit(X).transform(X)  # type: ignore[attr-defined]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : list of str, optional
            The names of the training columns. They must agree with `feature_names_in_`.

        Returns
        -------
        object ndarray of str

        Examples
        --------
        >>> from cknn import KNeighborsTransformer
        >>> KNeighborsTransformer().fit([[0], [3]]).get_feature_names_out()
        array(['kneighborstransformer0', 'kneighborstransformer1'], dtype=object)
        """
        model = model_of(self)
        n_features, fitted = (
            model.index.n_features,
            model.feature_names if are_text(model.feature_names) else None,
        )
        if input_features is None:
            names = fitted or tuple(f"x{column}" for column in range(n_features))
        else:
            names = tuple(input_features)
        if fitted and names != fitted:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != n_features:
            raise ValueError(
                f"input_features should have length equal to number of features ({n_features}), "
                f"got {len(names)}"
            )
        return np.array(self._names_out(names), object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns. A sparse result cannot be a frame.

        Parameters
        ----------
        transform : "default", "pandas" or "polars", optional
            Until it is set, scikit-learn's `transform_output` applies.

        Examples
        --------
        >>> from cknn import KNeighborsTransformer
        >>> KNeighborsTransformer().set_output(transform="default")
        KNeighborsTransformer()
        """
        if transform is not None:
            # scikit-learn reads an attribute of this name, and its `clone` carries it over.
            self._sklearn_output_config = {"transform": transform}
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def _transformed(self, X: Any) -> Any:
        raise NotImplementedError

    def _names_out(self, names_in: tuple[str, ...]) -> list[str]:
        raise NotImplementedError


def _as_frame(values: np.ndarray, names: list[str], container: Any, X: Any) -> Any:
    frame = nw.from_numpy(values, names, backend=container).to_native()
    if container == "pandas" and hasattr(X, "iloc"):
        frame.index = X.index
    return frame
