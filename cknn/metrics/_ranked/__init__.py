"""Curves and areas: the rows are sorted by score (`ranking`), and one walk down them gives each (`walk`)."""
