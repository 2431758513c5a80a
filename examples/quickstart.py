"""Classify handwritten digits and score the result. scikit-learn only supplies the data."""

import numpy as np
from sklearn.datasets import load_digits

import cknn
from cknn.metrics import ConfusionMatrix

X, y = load_digits(return_X_y=True)
test, train = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 4])

selection = cknn.select_k(cknn.KNeighborsClassifier(), X[train], y[train])
print(f"Cross-validation on {len(train):,} images chose k = {selection.best_k}.\n")

cm = ConfusionMatrix.from_predictions(y[test], selection.best_estimator.predict(X[test]))
print(cm, cm.report(), sep="\n\n")

low, high = cm.interval("accuracy")
print(f"Accuracy on {len(test)} unseen images: {cm.accuracy():.1%} (95% interval {low:.1%} to {high:.1%})")
