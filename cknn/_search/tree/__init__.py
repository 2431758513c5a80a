"""The KD-tree."""
