"""The scan that measures every row, for distances that have no bound."""
