# Sums over the columns of a row, in the one order that every SIMD level uses.
from libc.math cimport fabs

from cknn._search.distance.distance cimport LARGEST, SQUARES, STRANDS, Norm
from cknn._search.simd.simd cimport (
    LANES, LANES_LOG2, real, v_abs, v_add, v_load, v_load_bytes, v_load_floats, v_max, v_mul, v_splat,
    v_store, v_sub, vec,
)
from cknn._search.storage.rows cimport stored

cdef enum:
    STRAND_VECTORS = STRANDS >> LANES_LOG2


cdef inline double combine(Norm norm, double a, double b) noexcept nogil:
    return max(a, b) if norm == LARGEST else a + b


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
        total = combine(
            norm,
            combine(norm, combine(norm, ends[0], ends[1]), combine(norm, ends[2], ends[3])),
            combine(norm, combine(norm, ends[4], ends[5]), combine(norm, ends[6], ends[7])),
        )
    for column in range(n_blocks * STRANDS, n_blocks * STRANDS + (width & (STRANDS - 1))):
        term = <double>b[column * step] - (0 if a == NULL else a[column])
        term = term * term if norm == SQUARES else fabs(term)
        total = combine(norm, total, term if weights == NULL else term * weights[column])
    return total
