"""A Numba distance with parameters: Mahalanobis, whose matrix arrives through `data`."""

import numpy as np
from numba import carray, cfunc
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import cknn


@cfunc("float64(CPointer(float64), CPointer(float64), intp, voidptr)")
def mahalanobis(a, b, n, data):
    # Any matrix W with W.T @ W equal to the inverse covariance will do. A sum of squares is never negative.
    whitening = carray(data, (n, n), np.float64)
    total = 0.0
    for row in range(n):
        projection = 0.0
        for column in range(n):
            projection += whitening[row, column] * (a[column] - b[column])
        total += projection * projection
    return np.sqrt(total)


X, y = load_wine(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42)
whitening = np.linalg.inv(np.linalg.cholesky(np.cov(X_train, rowvar=False)))

plain = cknn.KNeighborsClassifier().fit(X_train, y_train)
model = cknn.KNeighborsClassifier(metric=cknn.distances.compiled(mahalanobis, data=whitening))
model.fit(X_train, y_train)
print(f"Accuracy with Euclidean distance:   {plain.score(X_test, y_test):.3f}")
print(f"Accuracy with Mahalanobis distance: {model.score(X_test, y_test):.3f}")
