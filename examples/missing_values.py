"""A distance over rows with missing values, written with NumPy. A user's distance may be given NaN."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import cknn


@cknn.distances.vectorized
def euclidean_where_known(Q, X):
    """Euclidean distance over the columns that both rows have, scaled up to the full width."""
    squares = np.zeros((len(Q), len(X)))
    n_shared = np.zeros((len(Q), len(X)))
    for query_column, row_column in zip(Q.T, X.T, strict=True):
        gaps = query_column[:, np.newaxis] - row_column
        squares += np.nan_to_num(gaps) ** 2
        n_shared += ~np.isnan(gaps)
    # Rows with no column in common are infinitely far apart. NaN would be refused.
    return np.where(n_shared > 0, np.sqrt(squares * Q.shape[1] / np.maximum(n_shared, 1)), np.inf)


X, y = load_digits(return_X_y=True)
X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.1, random_state=42)

model = cknn.KNeighborsClassifier(metric=euclidean_where_known).fit(X_train, y_train)
print(f"Accuracy with 30% of the pixels missing: {model.score(X_test, y_test):.3f}")
