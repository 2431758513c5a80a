"""The scan in full precision, for what bytes cannot bound or cannot tell apart."""
