"""A threshold rule of your own: Youden's J, the true positive rate less the false positive rate."""

from sklearn.datasets import load_breast_cancer

import cknn
from cknn.metrics import best_threshold


def youden(curve):
    return curve.recall - curve.fp / (curve.fp + curve.tn)


X, y = load_breast_cancer(return_X_y=True)
is_malignant = y == 0
model = cknn.KNeighborsClassifier(15, weights="distance").fit(X, is_malignant)
# With no X, each training row is scored by the others, so no test data is spent on the threshold.
scores = model.predict_proba(None)[:, 1]
point = best_threshold(is_malignant, scores, criterion=youden)
print(f"Threshold {point.threshold:.3f}: recall {point.recall:.3f}, precision {point.precision:.3f}")
