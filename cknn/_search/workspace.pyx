"""One thread's scratch memory, and its watch for Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.string cimport memset

from cknn._search.levels cimport Level
from cknn._search.metric cimport Metric
from cknn._search.structs cimport PADDING


cdef extern from "<time.h>" nogil:
    struct timespec:
        long long tv_sec
        long tv_nsec
    int timespec_get(timespec* time, int base)
    int TIME_UTC


# Taking the GIL can cost a 5 ms switch interval, so it is done far less often than polling.
cdef double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.04


class Cancelled(Exception):
    """Stops a thread whose call has already failed in another."""


class ListsTooLong(Exception):
    """A batch of radius queries outgrew its memory, and must be run in smaller ones."""


cdef class Cancellation:
    """A flag that all the threads of one call watch."""

    def request(self):
        self.requested = True


cdef class Scratch:
    """A workspace for the length of one method."""

    def __cinit__(self, Level level, Metric metric, Cancellation cancellation):
        open_workspace(&self.workspace, &level.kernels, &metric.distance, cancellation)

    def __dealloc__(self):
        close_workspace(&self.workspace)


cdef int open_workspace(
    Workspace* workspace, const Kernels* kernels, const Distance* distance, Cancellation cancellation
) except -1:
    cdef Py_ssize_t room = distance.n_features + PADDING
    memset(workspace, 0, sizeof(Workspace))
    workspace.kernels = kernels
    workspace.distance = distance
    workspace.next_poll = WORK_BETWEEN_POLLS
    if cancellation is not None:
        workspace.cancelled = &cancellation.requested
    workspace.row = <double*>reserve(&workspace.rows, 2 * whole_lines(room * sizeof(double)))
    workspace.point = workspace.row + whole_lines(room * sizeof(double)) // sizeof(double)
    return 0


cdef void close_workspace(Workspace* workspace) noexcept nogil:
    PyMem_RawFree(workspace.rows.allocation)
    PyMem_RawFree(workspace.driver.allocation)
    PyMem_RawFree(workspace.search.allocation)
    PyMem_RawFree(workspace.sorting.allocation)


cdef char* reserve(Buffer* buffer, Py_ssize_t size) except NULL nogil:
    """At least `size` bytes on a cache line. What the buffer held is lost."""
    if size >= buffer.size:
        PyMem_RawFree(buffer.allocation)
        buffer.size = 0
        buffer.allocation = <char*>PyMem_RawMalloc(size + 65)
        if buffer.allocation == NULL:
            out_of_memory()
        buffer.size = size + 1
    return <char*>whole_lines(<Py_ssize_t>buffer.allocation)


cdef int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError("cknn could not allocate working memory for a search.")


cdef int lists_too_long() except -1 nogil:
    with gil:
        raise ListsTooLong


cdef int poll(Workspace* workspace) except -1 nogil:
    cdef timespec clock
    workspace.next_poll = workspace.work + WORK_BETWEEN_POLLS
    if workspace.cancelled != NULL and workspace.cancelled[0]:
        with gil:
            raise Cancelled
    timespec_get(&clock, TIME_UTC)
    cdef double now = clock.tv_sec + 1e-9 * clock.tv_nsec
    if workspace.last_poll_time == 0:
        workspace.last_poll_time = now
    elif not 0 <= now - workspace.last_poll_time < SECONDS_BETWEEN_SIGNAL_CHECKS:
        workspace.last_poll_time = now
        with gil:
            PyErr_CheckSignals()
    return 0
