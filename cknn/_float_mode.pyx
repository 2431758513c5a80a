"""Loading a library built with -ffast-math makes a thread flush subnormal numbers to zero."""

cimport cython


@cython.final
cdef class StandardFloats:
    """A context in which this thread computes as IEEE 754 says."""

    cdef unsigned cleared

    def __enter__(self):
        self.cleared = enter_standard_mode()

    def __exit__(self, kind, error, traceback):
        leave_standard_mode(self.cleared)
