"""Ways to steer the compiler in tight loops."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define cknn_prefetch(address) __builtin_prefetch(address)
    #else
    #define cknn_prefetch(address) ((void)0)
    #endif
    """
    void prefetch "cknn_prefetch"(const void *address) noexcept nogil


cdef inline double zero_or_one(bint condition) noexcept nogil:
    """Compilers turn a cast of a comparison into a branch."""
    cdef uint64_t bits = -<uint64_t>condition & 0x3FF0000000000000ULL
    cdef double value
    memcpy(&value, &bits, 8)
    return value
