"""The three estimators.

An estimator holds its parameters and one immutable `Fitted` (fitted.py): the search index, and the
training columns beside it (training.py). `fit` and `partial_fit` build a new one and swap it in by a
single assignment, and each call reads it once. So a query sees the old model or the new one, and a failed
fit changes nothing. Calls that change a model take turns (turns.py), so none loses another's rows.

A prediction searches one chunk of queries at a time and hands its neighbours to a `Vote` (vote.pyx),
which writes straight into the output.
"""

from cknn.neighbors.classifier import KNeighborsClassifier
from cknn.neighbors.nearest import NearestNeighbors
from cknn.neighbors.regressor import KNeighborsRegressor

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
