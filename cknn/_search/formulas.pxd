from cknn._search.structs cimport Distance


cdef double plain_minkowski(const Distance* distance, const double* a, const double* b) noexcept nogil
cdef double rescaled_minkowski(const Distance* distance, const double* a, const double* b) noexcept nogil
cdef double haversine(const double* a, const double* b) noexcept nogil
cdef double hamming(const Distance* distance, const double* a, const double* b) noexcept nogil
cdef int refuse_distance(double value, Py_ssize_t query_number, Py_ssize_t row) except -1 nogil
