cimport cython
cimport numpy as cnp

# Consecutive rows that one thread walks. Rows of equal score are never in different sections.
cdef struct Section:
    Py_ssize_t start, stop
    Py_ssize_t first_score  # the number of distinct scores before it
    double tp, fp  # the weights of the positive and negative rows before it


@cython.final
cdef class Ranking:
    cdef void *rows  # sorted; of type WeightedRow or PlainRow
    cdef Section *sections  # one more follows the last, with the totals
    cdef Py_ssize_t n_rows, n_sections, n_scores
    cdef Py_ssize_t first_negative  # the first row whose score is below zero
    cdef readonly double positives, negatives
    cdef readonly bint is_valid
    cdef bint is_weighted  # also when rows have been pooled
    cdef bint counts_rows  # no weights were given
    cdef cnp.ndarray row_memory, section_memory


ctypedef double (*SectionTask)(Ranking ranking, Py_ssize_t number, const void *argument) except -1 nogil

cdef list for_each_section(Ranking ranking, SectionTask task, const void *argument)
