"""Scores of predicted labels: one pass counts each class (`counting`), and every score reads the counts."""
