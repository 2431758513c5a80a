"""From lists of neighbours to predictions."""
