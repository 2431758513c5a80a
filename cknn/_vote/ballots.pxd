"""Lists of neighbours, with the columns that they vote by, as a vote reads them without the GIL."""

cimport numpy as cnp

from cknn._search.query.lists cimport NeighbourLists
from cknn._search.storage.views cimport vector_data
from cknn._vote.voters cimport Codes, Voters


cdef struct Ballots:
    const double *distances
    const Py_ssize_t *rows
    const Py_ssize_t *offsets  # NULL if every line is `width` long
    const Py_ssize_t *numbers
    Codes codes
    const double *targets
    const double *sample_weights
    const double *kernel  # a user's weights for the first `kernel_width` of each line, or with offsets all
    Py_ssize_t n_lines
    Py_ssize_t width
    Py_ssize_t kernel_width
    bint has_own_voters
    bint is_weighted  # whether a vote can be other than 1


cdef inline Ballots ballots_of(NeighbourLists lists, cnp.ndarray kernel, Voters voters) except *:
    """All but `is_weighted`, which depends on the rules of the vote. The arrays must outlive the result."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(lists.rows)
    cdef Ballots ballots
    ballots.distances = <double *>vector_data(lists.distances, cnp.NPY_FLOAT64, size)
    ballots.rows = <Py_ssize_t *>vector_data(lists.rows, cnp.NPY_INTP, size)
    ballots.offsets = <Py_ssize_t *>vector_data(lists.offsets, cnp.NPY_INTP, 1)
    ballots.n_lines = cnp.PyArray_DIM(lists.rows, 0) if lists.offsets is None else len(lists)
    ballots.width = cnp.PyArray_DIM(lists.rows, 1) if lists.offsets is None else 0
    ballots.numbers = <Py_ssize_t *>vector_data(lists.numbers, cnp.NPY_INTP, ballots.n_lines)
    ballots.kernel = <double *>vector_data(kernel, cnp.NPY_FLOAT64, 0)
    ballots.kernel_width = 0 if kernel is None else cnp.PyArray_DIM(kernel, cnp.PyArray_NDIM(kernel) - 1)
    ballots.has_own_voters = lists.voters is not None
    if ballots.has_own_voters:
        voters = lists.voters
    ballots.codes = voters.code_column
    ballots.targets = voters.target_data
    ballots.sample_weights = voters.sample_weight_data
    return ballots


cdef inline Py_ssize_t line_start(const Ballots *ballots, Py_ssize_t line) noexcept nogil:
    return ballots.offsets[line] if ballots.offsets else line * ballots.width


cdef inline Py_ssize_t kernel_start(const Ballots *ballots, Py_ssize_t line) noexcept nogil:
    return ballots.offsets[line] if ballots.offsets else line * ballots.kernel_width


cdef inline Py_ssize_t query_on(const Ballots *ballots, Py_ssize_t line) noexcept nogil:
    return ballots.numbers[line] if ballots.numbers else line


cdef inline Py_ssize_t voter_at(const Ballots *ballots, Py_ssize_t entry) noexcept nogil:
    """Where this entry's code, sample weight and targets are."""
    return entry if ballots.has_own_voters else ballots.rows[entry]


cdef inline Py_ssize_t last_row(const Ballots *ballots, Py_ssize_t line) noexcept nogil:
    return ballots.rows[line_start(ballots, line + 1) - 1]
