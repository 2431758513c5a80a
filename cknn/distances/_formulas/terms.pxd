# Two sums over the columns of a pair of rows, in one order at every SIMD level: that of fold.pxd.
from libc.math cimport fabs

from cknn._search.distance.distance cimport ABSOLUTES, LARGEST, STRANDS, Distance, Norm


cdef enum Term:
    KNOWN_SQUARES
    CANBERRA
    BRAY_CURTIS
    GOWER
    PRODUCTS
    VALUES  # of the first row, over their sizes


cdef struct Fraction:
    double top
    double bottom


cdef inline double combine(Norm norm, double a, double b) noexcept nogil:
    return max(a, b) if norm == LARGEST else a + b


cdef inline double combine_strands(Norm norm, const double* ends) noexcept nogil:
    return combine(
        norm,
        combine(norm, combine(norm, ends[0], ends[1]), combine(norm, ends[2], ends[3])),
        combine(norm, combine(norm, ends[4], ends[5]), combine(norm, ends[6], ends[7])),
    )


cdef inline Fraction term_of(
    Term term, const Distance* distance, Py_ssize_t column, double a, double b, double scale
) noexcept nogil:
    """`scale` is a power of two, which keeps a sum in range."""
    cdef double gap, size, weight, half = 0.5 if max(fabs(a), fabs(b)) > 1e300 else 1
    if term == VALUES:
        return Fraction(a, fabs(a))
    if term == PRODUCTS:
        return Fraction((a * scale) * (b * scale), 0)
    if term == KNOWN_SQUARES:
        gap = (a - b) * scale
        return Fraction(gap * gap if gap == gap else 0, 1.0 if gap == gap else 0.0)
    if term == BRAY_CURTIS:
        return Fraction(fabs(a * scale - b * scale), fabs(a * scale) + fabs(b * scale))
    gap = fabs(a * half - b * half)
    if term == CANBERRA:
        size = fabs(a * half) + fabs(b * half)
        return Fraction(gap / (size if size > 0 else 1), 0)
    # Gower's parameters are the weights, and then the ranges, with 0 for a column of categories.
    weight, size = distance.parameters[column], distance.parameters[distance.n_features + column]
    weight = weight if gap == gap else 0
    gap = gap / size / half if size > 0 else 1.0 if gap > 0 else 0.0
    return Fraction(gap * weight if weight > 0 else 0, weight)


cdef inline Fraction add_terms(
    Term term, const Distance* distance, const double* a, const double* b, double scale
) noexcept nogil:
    cdef double tops[STRANDS]
    cdef double bottoms[STRANDS]
    cdef Py_ssize_t block, strand, column, width = distance.n_features
    cdef Fraction each, total
    for strand in range(STRANDS):
        tops[strand] = bottoms[strand] = 0
    for block in range(width // STRANDS):
        for strand in range(STRANDS):
            column = STRANDS * block + strand
            each = term_of(term, distance, column, a[column], b[column], scale)
            tops[strand] += each.top
            bottoms[strand] += each.bottom
    total = Fraction(combine_strands(ABSOLUTES, tops), combine_strands(ABSOLUTES, bottoms))
    for column in range(width & -STRANDS, width):
        each = term_of(term, distance, column, a[column], b[column], scale)
        total.top += each.top
        total.bottom += each.bottom
    return total
