"""Scores that judge each row by its own probabilities, and need no sort."""
