"""What a search knows of a distance: how to measure it exactly, and how to bound it."""
