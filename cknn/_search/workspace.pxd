cimport cython

from cknn._search.structs cimport Buffer, Distance, Kernels, Workspace


cdef enum:
    WORK_BETWEEN_POLLS = 1 << 18
    # A user's function may take any time, so it is charged enough to look at the clock every 16 calls.
    WORK_OF_UNKNOWN_FUNCTION = 1 << 14


cdef class Cancellation:
    cdef int requested


@cython.final
cdef class Scratch:
    cdef Workspace workspace


cdef int open_workspace(
    Workspace* workspace, const Kernels* kernels, const Distance* distance, Cancellation cancellation
) except -1
cdef void close_workspace(Workspace* workspace) noexcept nogil
cdef char* reserve(Buffer* buffer, Py_ssize_t size) except NULL nogil
cdef int out_of_memory() except -1 nogil
cdef int lists_too_long() except -1 nogil
cdef int poll(Workspace* workspace) except -1 nogil


cdef inline int spend(Workspace* workspace, Py_ssize_t work) except -1 nogil:
    """Count work done, and now and then look for Ctrl-C or a failure in another thread."""
    workspace.work += work
    if workspace.work >= workspace.next_poll:
        poll(workspace)
    return 0


cdef inline Py_ssize_t whole_lines(Py_ssize_t size) noexcept nogil:
    return (size + 63) & ~63


cdef inline void* carve(char** memory, Py_ssize_t size) noexcept nogil:
    """Take `size` bytes, rounded up to cache lines, from the front of reserved memory."""
    cdef char* piece = memory[0]
    memory[0] += whole_lines(size)
    return piece
