# Sums over the columns of a row, in the one order that every SIMD level uses.
from libc.limits cimport INT_MAX
from libc.math cimport fabs

from cknn._search.distance.distance cimport LARGEST, SQUARES, STRANDS, Coordinates, Norm
from cknn._search.simd.simd cimport (
    LANES, LANES_LOG2, real, v_abs, v_add, v_load, v_load_bytes, v_load_floats, v_max, v_mul, v_splat,
    v_store, v_sub, vec,
)
from cknn._search.storage.rows cimport stored
from cknn.distances._formulas.terms cimport combine, combine_strands

cdef enum:
    STRAND_VECTORS = STRANDS >> LANES_LOG2


cdef inline vec load_columns(const stored* values, Py_ssize_t step) noexcept nogil:
    cdef real lanes[LANES]
    cdef Py_ssize_t lane
    if step != 1:
        for lane in range(LANES):
            lanes[lane] = values[lane * step]
        return v_load(lanes)
    if stored is double:
        return v_load(<const real*>values)
    elif stored is float:
        return v_load_floats(values)
    else:
        return v_load_bytes(values)


cdef inline double fold(
    Norm norm, const double* a, const stored* b, Py_ssize_t step, const double* weights, Py_ssize_t width
) noexcept nogil:
    """The terms of a - b (or of b, if a is NULL), combined in the one order that every level uses.

    Column j of each whole block of eight goes to strand j. The strands are combined pairwise, and the
    remaining columns then follow one by one.
    """
    cdef vec strands[STRAND_VECTORS]
    cdef double ends[STRANDS]
    cdef Py_ssize_t n_blocks = <size_t>width // STRANDS
    cdef Py_ssize_t block, vector, column
    cdef double total = 0, term
    cdef vec terms
    if n_blocks:
        for vector in range(STRAND_VECTORS):
            strands[vector] = v_splat(0)
        for block in range(n_blocks):
            for vector in range(STRAND_VECTORS):
                column = block * STRANDS + vector * LANES
                terms = load_columns(b + column * step, step)
                if a != NULL:
                    terms = v_sub(terms, v_load(<const real*>a + column))
                terms = v_mul(terms, terms) if norm == SQUARES else v_abs(terms)
                if weights != NULL:
                    terms = v_mul(terms, v_load(<const real*>weights + column))
                if norm == LARGEST:
                    strands[vector] = v_max(strands[vector], terms)
                else:
                    strands[vector] = v_add(strands[vector], terms)
        for vector in range(STRAND_VECTORS):
            v_store(<real*>ends + vector * LANES, strands[vector])
        total = combine_strands(norm, ends)
    for column in range(n_blocks * STRANDS, n_blocks * STRANDS + (width & (STRANDS - 1))):
        term = <double>b[column * step] - (0 if a == NULL else a[column])
        term = term * term if norm == SQUARES else fabs(term)
        total = combine(norm, total, term if weights == NULL else term * weights[column])
    return total


cdef inline double fold_sparse(
    Norm norm, const Coordinates* a, double a_unit, const Coordinates* b, double b_unit, Py_ssize_t width
) noexcept nogil:
    """`fold` of two sparse rows, each divided by its unit, for a sum without weights."""
    cdef double sums[2 * STRANDS]  # the strands, and then the remaining columns
    cdef Py_ssize_t place, in_a = 0, in_b, body = width & -STRANDS
    cdef int column, next_in_a = a.columns[0] if a.n_entries else INT_MAX
    cdef double gap
    for place in range(2 * STRANDS):
        sums[place] = 0
    for in_b in range(b.n_entries + 1):
        column = b.columns[in_b] if in_b < b.n_entries else INT_MAX
        while next_in_a < column:
            add_term(norm, sums, next_in_a, body, a.values[in_a] / a_unit)
            in_a += 1
            next_in_a = a.columns[in_a] if in_a < a.n_entries else INT_MAX
        if column == INT_MAX:
            break
        gap = b.values[in_b] / b_unit
        if next_in_a == column:
            gap -= a.values[in_a] / a_unit
            in_a += 1
            next_in_a = a.columns[in_a] if in_a < a.n_entries else INT_MAX
        add_term(norm, sums, column, body, gap)
    cdef double total = combine_strands(norm, sums)
    for place in range(width - body):
        total += sums[STRANDS + place]
    return total


cdef inline void add_term(Norm norm, double* sums, int column, Py_ssize_t body, double gap) noexcept nogil:
    sums[(column & (STRANDS - 1)) + STRANDS * (column >= body)] += gap * gap if norm == SQUARES else fabs(gap)
