"""The Lorentzian distance, the sum of log(1 + |a - b|), which one wild column cannot dominate."""

from cknn_distance cimport as_capsule, intptr_t
from libc.math cimport fabs, log1p

from cknn.distances import compiled


cdef double lorentzian(const double *a, const double *b, intptr_t n, void *data) noexcept nogil:
    cdef double total = 0
    cdef intptr_t column
    for column in range(n):
        total += log1p(fabs(a[column] - b[column]))
    return total


capsule = as_capsule(lorentzian)

# Naming the capsule lets models be pickled. Each term grows with its gap, so the KD-tree may prune.
metric = compiled("lorentzian:capsule", monotone=True)
