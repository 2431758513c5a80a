"""The three estimators.

An estimator holds its parameters and one immutable `Fitted` (fitted.py): the search index, and the
training columns beside it (training.py). `fit` and `partial_fit` build a new one and swap it in by a
single assignment, and each call reads it once. So a query sees the old model or the new one, and a failed
fit changes nothing.

A prediction searches one chunk of queries at a time and hands its neighbours to a `Vote` (vote.pyx),
which writes straight into the output.
"""
