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
        self.needs_plan = excluded is not None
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

    def by_group(self, groups, same_group, other_group):
        """Allow each query only the rows of one group, or only those outside one, or both."""
        self.groups, self.same_group, self.other_group = groups, same_group, other_group
        self.needs_plan = True
        return self

    def leave_out(self, numbers):
        """The queries are the training rows of these numbers, or all of them. None is its own neighbour."""
        self.skips_self = numbers is None
        self.skip = numbers

    def exclude(self, marks):
        """An index's own marks count only where a request has none, so they are added to any that it has."""
        if self.excluded is not None and marks is not None:
            self.excluded = self.excluded | marks

    cdef Request copy(self):
        cdef Request twin = Request(
            self.k or None, self.excluded, self.n_jobs, self.verbose, self.wants_ties, radius=self.radius,
            skip=self.skip, after_row=self.after_row,
        )
        twin.groups, twin.same_group, twin.other_group = self.groups, self.same_group, self.other_group
        twin.listed, twin.needs_plan = self.listed, self.needs_plan
        twin.skips_self, twin.wants_order = self.skips_self, self.wants_order
        return twin

    def quiet(self, n_jobs):
        cdef Request twin = self.copy()
        twin.n_jobs, twin.verbose = n_jobs, False
        return twin

    def planned(self, listed):
        """To be searched as it stands. `listed` is None, or the only rows to measure: the two results of an
        index's `stored_places`, and each query's start and stop among those (or one pair for all)."""
        cdef Request twin = self.copy()
        twin.listed, twin.needs_plan, twin.out = listed, False, self.out
        return twin

    def for_queries(self, numbers, n_jobs=1):
        """For a call of only the queries of these numbers."""
        cdef Request twin = self.quiet(n_jobs)
        twin.skip = numbers if self.skips_self else of_queries(self.skip, numbers)
        twin.skips_self = False
        twin.radius, twin.after_row = of_queries(self.radius, numbers), of_queries(self.after_row, numbers)
        twin.same_group = of_queries(self.same_group, numbers)
        twin.other_group = of_queries(self.other_group, numbers)
        if self.listed is not None and self.listed[2].ndim == 2:
            twin.listed = self.listed[0], self.listed[1], self.listed[2][numbers]
        return twin

    def for_ties(self, numbers, radius, after_row, k):
        """For the queries of these numbers, the next k rows at exactly their radii."""
        cdef Request twin = self.for_queries(numbers)
        twin.k, twin.radius, twin.after_row, twin.wants_ties = k, radius, after_row, False
        return twin


cdef of_queries(cnp.ndarray values, numbers):
    return values if values is None or values.ndim == 0 else values[numbers]
