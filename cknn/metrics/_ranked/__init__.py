"""Curves and areas: the rows are sorted by score (`sorting`), and one walk down them gives each (`walk`)."""
