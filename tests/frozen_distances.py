"""The distances that the frozen pickles name. This module's name and theirs must not change."""

from ctypes import CFUNCTYPE, POINTER, c_double, c_ssize_t, c_void_p, cast

import cknn


@cknn.distances.vectorized
def scaled_manhattan(Q, X, scale):
    return scale * abs(Q[:, None] - X).sum(axis=2)


@CFUNCTYPE(c_double, POINTER(c_double), POINTER(c_double), c_ssize_t, c_void_p)
def scaled_manhattan_in_c(a, b, n, data):
    return cast(data, POINTER(c_double))[0] * sum(abs(a[column] - b[column]) for column in range(n))
