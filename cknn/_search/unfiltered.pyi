# C functions only: see unfiltered.pxd.
