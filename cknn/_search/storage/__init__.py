"""Reading a caller's rows, and keeping the index's own copy of them."""
