"""A fitted model: the index, and the training columns beside it. All of it is immutable."""
