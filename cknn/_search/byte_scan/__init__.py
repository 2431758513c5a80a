"""The scan through rows rounded to bytes."""
