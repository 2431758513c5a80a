from cknn._search.distance.distance cimport Distance, is_mapped
from cknn._search.storage.rows cimport Matrix, read_row


cdef enum:
    WORK_BETWEEN_POLLS = 1 << 18
    LOCKSTEP = 32  # how many queries take each step of a search together


cdef struct Buffer:
    char* allocation
    Py_ssize_t size


cdef struct Workspace:
    # What one thread needs for one call.
    const Distance* distance
    double* row  # room for one row and one point
    double* point
    Buffer rows
    Buffer queries
    Buffer search
    Buffer sorting
    Py_ssize_t work  # done so far, in rough units of one vector operation
    Py_ssize_t next_poll
    Py_ssize_t spare_pairs  # how much more the lists of a radius search may grow
    double last_poll_time
    const int* cancelled
    void** callback_error


cdef class Cancellation:
    cdef int requested


cdef class Scratch:
    cdef Workspace workspace
    cdef unsigned float_mode
    cdef object watch

    cdef int open(self, const Distance* distance, Cancellation cancellation, Py_ssize_t width) except -1


cdef Scratch scratch_for(const Distance* distance, Cancellation cancellation)
cdef char* reserve(Buffer* buffer, Py_ssize_t size) except NULL nogil
cdef int out_of_memory() except -1 nogil
cdef int lists_too_long() except -1 nogil
cdef int poll(Workspace* workspace) except -1 nogil


cdef inline const double* read_point(
    Workspace* workspace, const Matrix* matrix, Py_ssize_t row
) noexcept nogil:
    cdef const double* values = read_row(matrix, row, workspace.row)
    if not is_mapped(workspace.distance):
        return values
    workspace.distance.to_point(workspace.distance, values, workspace.point)
    return workspace.point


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
