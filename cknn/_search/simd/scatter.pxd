# Rows often come sorted by class or place. Scanned in that order, the k-th distance would shrink slowly.


cdef inline Py_ssize_t scattering_step(Py_ssize_t count) noexcept nogil:
    """A step near count / golden ratio that visits each of 0 .. count - 1 once, modulo count."""
    cdef Py_ssize_t step = <Py_ssize_t>(0.618 * count), a = 0, b
    while a != 1:
        step += 1
        a, b = count, step
        while b:
            a, b = b, a % b
    return step
