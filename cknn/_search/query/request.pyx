"""What one call asks of an index."""

cimport cython
cimport numpy as cnp

from cknn._search.results.nearest cimport KEEP_ALL

from cknn._machine import LEAST_CHECKED_BYTES, check_memory

cnp.import_array()

cdef double least_checked_bytes = LEAST_CHECKED_BYTES


@cython.final
@cython.no_gc
cdef class Request:
    """The k nearest rows of each query or, if k is None, all those within `radius`.

    `excluded` marks the rows that are never neighbours. The other arrays have an entry for each query:
    `radius` (or one for all) is an inclusive cap, and `skip` a row to leave out. With `after_row`, only
    later rows at exactly that radius are found.

    With `wants_ties`, the lists can fetch further ties. A radius search whose `wants_order` is turned off
    leaves each list in whatever order it was found.
    """

    def __cinit__(
        self, k, excluded=None, n_jobs=1, verbose=False, wants_ties=False, *, radius=None, skip=None,
        after_row=None,
    ):
        if k is not None and k < 1:
            raise ValueError(f"Expected k >= 1, not {k}.")
        self.k = KEEP_ALL if k is None else k
        self.excluded = excluded
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.wants_ties = wants_ties
        self.wants_order = True
        self.radius = radius
        self.skip = skip
        self.after_row = after_row

    def into_matrices(self, Py_ssize_t n_queries, bint with_distances):
        """Distances (or None) and rows, which the search will fill in place of handing over lists."""
        cdef cnp.npy_intp[2] shape = [n_queries, self.k]
        cdef double n_bytes = <double>n_queries * self.k * (8 + 8 * with_distances)
        if n_bytes > least_checked_bytes:
            check_memory(n_bytes, "The neighbours", "Ask for fewer, or pass the queries in batches.")
        distances = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, False) if with_distances else None
        self.out = distances, cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, False)
        return self.out

    def for_ties(self, numbers, radius, after_row, k):
        """For the queries of these numbers, the next k rows at exactly their radii."""
        skip = numbers if self.skips_self else None if self.skip is None else self.skip[numbers]
        return Request(k, self.excluded, radius=radius, skip=skip, after_row=after_row)
