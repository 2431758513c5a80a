cdef extern from "cpu.h" nogil:
    const unsigned NONSTANDARD_FLOAT_MODE
    unsigned get_float_mode()
    void set_float_mode(unsigned mode)


cdef inline unsigned enter_standard_mode() noexcept nogil:
    """Returns what `leave_standard_mode` needs."""
    cdef unsigned cleared = get_float_mode() & NONSTANDARD_FLOAT_MODE
    if cleared:
        set_float_mode(get_float_mode() ^ cleared)
    return cleared


cdef inline void leave_standard_mode(unsigned cleared) noexcept nogil:
    if cleared:
        set_float_mode(get_float_mode() | cleared)
