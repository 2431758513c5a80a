"""The scan of rows of 0 and 1, held as bits, for the distances that only count columns."""
