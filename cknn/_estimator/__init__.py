"""What the estimators share.

An estimator holds its parameters and one immutable `Model`. `fit` and `partial_fit` build a new one and
swap it in by a single assignment, and each call reads it once. So a query sees the old model or the new one,
and a failed fit changes nothing. Calls that change a model take turns, so none loses another's rows.
"""
