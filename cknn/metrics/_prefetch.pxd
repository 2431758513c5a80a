cdef extern from *:
    """
    #if defined(__GNUC__)
    #define cknn_prefetch(address) __builtin_prefetch(address)
    #else
    #define cknn_prefetch(address) ((void)0)
    #endif
    """
    void prefetch "cknn_prefetch"(const void *address) noexcept nogil
