"""Run this after `pip install --no-build-isolation examples/cython_distance`."""

import lorentzian
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score

import cknn

X, y = load_wine(return_X_y=True)
for name, metric in (("Euclidean", "euclidean"), ("Lorentzian", lorentzian.metric)):
    accuracy = cross_val_score(cknn.KNeighborsClassifier(metric=metric), X, y).mean()
    print(f"Accuracy with {name} distance: {accuracy:.3f}")
