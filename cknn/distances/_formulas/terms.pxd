# Two sums over the columns of a pair of rows, in one order at every SIMD level: that of fold.pxd.
from libc.math cimport fabs

from cknn._search.distance.distance cimport Distance


cdef enum Term:
    KNOWN_SQUARES
    CANBERRA
    BRAY_CURTIS
    GOWER
    PRODUCTS
    VALUES  # of the first row, over their sizes
    GAP_SQUARES


cdef struct Fraction:
    double top
    double bottom


cdef inline Fraction term_of(
    Term term, const Distance* distance, Py_ssize_t column, double a, double b, double scale
) noexcept nogil:
    """`scale` is a power of two, which keeps a sum in range."""
    cdef double gap, size, weight, half = 0.5 if max(fabs(a), fabs(b)) > 1e300 else 1
    if term == VALUES:
        return Fraction(a, fabs(a))
    if term == GAP_SQUARES:
        return Fraction((a - b) * (a - b), 0)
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


cdef inline double pairwise_total(const double* sums) noexcept nogil:
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))


cdef inline Fraction add_terms(
    Term term, const Distance* distance, const double* a, const double* b, double scale
) noexcept nogil:
    cdef double tops[8]
    cdef double bottoms[8]
    cdef Py_ssize_t block, strand, column, width = distance.n_features
    cdef Fraction each, total
    for strand in range(8):
        tops[strand] = bottoms[strand] = 0
    for block in range(width >> 3):
        for strand in range(8):
            column = 8 * block + strand
            each = term_of(term, distance, column, a[column], b[column], scale)
            tops[strand] += each.top
            bottoms[strand] += each.bottom
    total = Fraction(pairwise_total(tops), pairwise_total(bottoms))
    for column in range(width & ~7, width):
        each = term_of(term, distance, column, a[column], b[column], scale)
        total.top += each.top
        total.bottom += each.bottom
    return total
