"""A score of your own, built from a ConfusionMatrix and used to choose k."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cknn
from cknn.metrics import ConfusionMatrix


def geometric_mean_recall(y_true, y_pred):
    """High only when every class is found, however rare."""
    cm = ConfusionMatrix.from_predictions(y_true, y_pred)
    present = cm.support > 0
    recalls = cm.tp[present] / cm.support[present]
    return float(np.prod(recalls) ** (1 / len(recalls)))


X, y = load_breast_cancer(return_X_y=True)
pipeline = make_pipeline(StandardScaler(), cknn.KNeighborsClassifier())
result = cknn.select_k(pipeline, X, y, range(1, 30, 2), scoring=geometric_mean_recall)
print(f"The best k is {result.best_k}, with a geometric mean recall of {result.mean.max():.3f}")
