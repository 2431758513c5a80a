"""Exact k-nearest-neighbour classification, and scores for judging classifiers."""
