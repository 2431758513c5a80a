"""Vector operations, and the choice of the instruction set that a process uses."""
