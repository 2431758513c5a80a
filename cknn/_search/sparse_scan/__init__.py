"""The scan of sparse rows, column by column."""
