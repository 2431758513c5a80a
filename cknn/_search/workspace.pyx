"""One thread's scratch memory, and its watch for Ctrl-C and for errors in a user's C function."""

import sys
import threading

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from cknn._float_mode cimport enter_standard_mode, leave_standard_mode
from cknn._search.storage.rows cimport PADDING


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
    """Some radius queries outgrew their memory, and must be run fewer at a time."""


cdef class Cancellation:
    """A flag that all the threads of one call watch."""

    def request(self):
        self.requested = True


cdef class CallbackWatch:
    cdef object error, outer
    cdef void* error_address


cdef object this_thread = threading.local()


class CallbackHook:
    """Numba, ctypes and cffi report an exception in a callback as unraisable, and return any number."""

    def __init__(self):
        self.next_hook = sys.unraisablehook

    def __call__(self, report):
        cdef CallbackWatch watch = getattr(this_thread, "watch", None)
        source = f"{report.err_msg} {report.object!r}"
        if watch is None or not ("callback" in source or "numba" in source):
            return self.next_hook(report)
        watch.error = report.exc_value
        watch.error_address = <void*>watch.error


@cython.no_gc
cdef class Scratch:
    """A workspace for the length of one method."""

    cdef int open(self, const Distance* distance, Cancellation cancellation, Py_ssize_t width) except -1:
        """`width` is the room for a row, which is 0 where rows are sparse."""
        cdef Py_ssize_t row_bytes = whole_lines((width + PADDING) * sizeof(double))
        cdef CallbackWatch watch
        self.float_mode = enter_standard_mode()
        self.workspace.distance = distance
        self.workspace.next_poll = WORK_BETWEEN_POLLS
        if cancellation is not None:
            self.workspace.cancelled = &cancellation.requested
        self.workspace.row = <double*>reserve(&self.workspace.rows, 2 * row_bytes)
        self.workspace.point = self.workspace.row + row_bytes // sizeof(double)
        if distance.callback != NULL:
            if not isinstance(sys.unraisablehook, CallbackHook):
                sys.unraisablehook = CallbackHook()
            watch = CallbackWatch()
            watch.outer = getattr(this_thread, "watch", None)
            self.watch = this_thread.watch = watch
            self.workspace.callback_error = &watch.error_address
        return 0

    def __dealloc__(self):
        PyMem_RawFree(self.workspace.rows.allocation)
        PyMem_RawFree(self.workspace.queries.allocation)
        PyMem_RawFree(self.workspace.search.allocation)
        PyMem_RawFree(self.workspace.sorting.allocation)
        leave_standard_mode(self.float_mode)
        if self.watch is not None:
            this_thread.watch = (<CallbackWatch>self.watch).outer


cdef Scratch scratch_for(const Distance* distance, Cancellation cancellation):
    cdef Scratch scratch = Scratch.__new__(Scratch)
    scratch.open(distance, cancellation, distance.n_features)
    return scratch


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
