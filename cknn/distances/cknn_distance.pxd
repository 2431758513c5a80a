# All that a Cython package needs to give cknn a distance. It links against nothing.
#
#     from cknn_distance cimport as_capsule, intptr_t
#
#     cdef double gap(const double *a, const double *b, intptr_t n, void *data) noexcept nogil:
#         ...
#
#     capsule = as_capsule(gap)      # then: metric=cknn.distances.compiled(capsule)

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport intptr_t

# `a` is the query and `b` a training row, of `n` values each; `data` is the array given to compiled(),
# or NULL. Several threads call it at once. Declare it `except -1 nogil` if it may raise.
ctypedef double (*distance_function)(
    const double *a, const double *b, intptr_t n, void *data
) except? -1 nogil


cdef inline object as_capsule(distance_function function):
    return PyCapsule_New(<void *>function, "double (const double *, const double *, intptr_t, void *)", NULL)
