"""The candidates of one query: its shortlist, and its nearest set."""
