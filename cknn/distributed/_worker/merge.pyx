"""Merge sorted lines of candidates in place."""

cimport numpy as cnp

from cknn._search.storage.views cimport vector_data

cnp.import_array()


def merge_into(cnp.ndarray page not None, cnp.ndarray places not None, cnp.ndarray other not None):
    """Line `places[i]` of a page keeps the first of its entries and of those on line i of the other."""
    if page.ndim != 3 or (<object>page).shape[1:] != (<object>other).shape[1:] or page.shape[2] < 2:
        raise ValueError("Expected two pages with lines of the same shape.")
    if len(other) and not 0 <= places.min() <= places.max() < len(page):
        raise ValueError("Expected places among the page's lines.")
    cdef Py_ssize_t line, n_lines = len(other), k = page.shape[1], size = page.shape[2]
    cdef double* kept = <double*>vector_data(page, cnp.NPY_FLOAT64, 0)
    cdef const double* offered = <double*>vector_data(other, cnp.NPY_FLOAT64, 0)
    cdef const Py_ssize_t* place = <Py_ssize_t*>vector_data(places, cnp.NPY_INTP, n_lines)
    with nogil:
        for line in range(n_lines):
            merge_line(kept + place[line] * k * size, offered + line * k * size, k, size)


cdef inline bint precedes(const double* entry, const double* other) noexcept nogil:
    return entry[0] < other[0] or (entry[0] == other[0] and entry[1] < other[1])


cdef inline void merge_line(
    double* kept, const double* offered, Py_ssize_t k, Py_ssize_t size
) noexcept nogil:
    """Counts what each side gives, and then fills from the end, so that no entry is lost unread."""
    cdef Py_ssize_t field, n_kept = 0, n_offered = 0
    cdef const double* last
    while n_kept + n_offered < k:
        if precedes(offered + n_offered * size, kept + n_kept * size):
            n_offered += 1
        else:
            n_kept += 1
    while n_offered:
        if n_kept and precedes(offered + (n_offered - 1) * size, kept + (n_kept - 1) * size):
            n_kept -= 1
            last = kept + n_kept * size
        else:
            n_offered -= 1
            last = offered + n_offered * size
        for field in range(size):
            kept[(n_kept + n_offered) * size + field] = last[field]
