# C functions only: see formulas.pxd.
