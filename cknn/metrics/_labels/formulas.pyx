"""Arithmetic on per-class counts, where a NumPy call would cost more than the work.

Arrays are 1-D float64 of one length, unless a function says otherwise.
"""

cimport numpy as cnp
from libc.math cimport NAN, frexp, isnan, ldexp, sqrt
from libc.stdlib cimport llabs

cnp.import_array()

cdef enum:
    PAIRWISE_FROM = 8  # NumPy adds shorter arrays from left to right


cdef inline double *entry(cnp.ndarray values, Py_ssize_t position) noexcept:
    return <double *>cnp.PyArray_GETPTR1(values, position)


cdef cnp.ndarray zeros(cnp.npy_intp length):
    return cnp.PyArray_ZEROS(1, &length, cnp.NPY_FLOAT64, 0)


cpdef double total(cnp.ndarray values):
    """The sum, from left to right."""
    cdef double result = 0
    cdef Py_ssize_t position
    for position in range(values.shape[0]):
        result += entry(values, position)[0]
    return result


cdef double numpy_sum(cnp.ndarray values, Py_ssize_t length):
    """The sum of the first entries, rounded as NumPy's is, so that a report prints scikit-learn's digits."""
    if length < PAIRWISE_FROM:
        return total(values)
    return cnp.PyArray_Sum(values[:length], 0, cnp.NPY_FLOAT64, <cnp.ndarray>NULL)


def divide(cnp.ndarray numerators not None, cnp.ndarray denominators not None, double fallback):
    """(the quotients, whether any denominator was 0); `fallback` stands in for those."""
    cdef cnp.ndarray quotients = zeros(numerators.shape[0])
    cdef bint undefined = False
    cdef Py_ssize_t position
    for position in range(numerators.shape[0]):
        if entry(denominators, position)[0] == 0:
            entry(quotients, position)[0] = fallback
            undefined = True
        else:
            entry(quotients, position)[0] = entry(numerators, position)[0] / entry(denominators, position)[0]
    return quotients, undefined


def mean(cnp.ndarray values not None, cnp.ndarray weights=None):
    """The mean of the values that are not NaN; the plain mean if their weights are all 0."""
    cdef cnp.ndarray terms = zeros(values.shape[0])
    cdef cnp.ndarray kept_weights = zeros(values.shape[0])
    cdef Py_ssize_t position, kept = 0
    cdef double weight
    for position in range(values.shape[0]):
        if not isnan(entry(values, position)[0]):
            weight = 1.0 if weights is None else entry(weights, position)[0]
            # As in NumPy, an unweighted NaN keeps its place as a zero.
            entry(terms, position if weights is None else kept)[0] = entry(values, position)[0] * weight
            entry(kept_weights, kept)[0] = weight
            kept += 1
    if kept == 0:
        return NAN
    if weights is None:
        return numpy_sum(terms, values.shape[0]) / kept
    weight = numpy_sum(kept_weights, kept)
    return numpy_sum(terms, kept) / weight if weight else mean(values)


cdef double unit_for(double size) noexcept:
    """A power of two near 1 / size. Scaling by it is exact, and keeps products of weights in range."""
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(1.0, -max(exponent, -1000))  # the reciprocal of a subnormal size would overflow


def matthews(cnp.ndarray tp not None, cnp.ndarray support not None, cnp.ndarray predicted not None):
    """The correlation of truth and prediction; 0 when either is constant."""
    cdef double unit = unit_for(total(support))
    cdef double all_actual = total(support) * unit
    cdef double all_predicted = total(predicted) * unit
    cdef double covariance = 0, actual_variance = 0, predicted_variance = 0
    cdef double in_truth, in_prediction
    cdef Py_ssize_t position
    for position in range(tp.shape[0]):
        in_truth = entry(support, position)[0] * unit
        in_prediction = entry(predicted, position)[0] * unit
        covariance += entry(tp, position)[0] * unit * all_actual - in_truth * in_prediction
        actual_variance += in_truth * (all_actual - in_truth)
        predicted_variance += in_prediction * (all_predicted - in_prediction)
    if actual_variance * predicted_variance == 0:
        return 0.0
    return max(-1.0, min(1.0, covariance / sqrt(actual_variance * predicted_variance)))


cdef double chance_one_way(
    const double *first, const double *second, Py_ssize_t n_classes, int power
) noexcept:
    """The sum of first[i] * second[j] * (i - j) ** power over j < i, in one pass."""
    cdef double below = 0, linear = 0, quadratic = 0, result = 0
    cdef Py_ssize_t position
    for position in range(n_classes):
        result += first[position] * (below if power == 0 else linear if power == 1 else quadratic)
        below += second[position]
        quadratic += 2 * linear + below  # as (d + 1)^2 = d^2 + 2d + 1
        linear += below
    return result


def kappa(
    cnp.ndarray first not None,
    cnp.ndarray second not None,
    cnp.ndarray weights not None,
    Py_ssize_t n_classes,
    int power,
):
    """Cohen's kappa where a disagreement costs |i - j| ** power; NaN when chance gives none.

    `first` and `second` are intp positions of the two raters' classes, or -1 to leave the pair out.
    """
    cdef cnp.ndarray margins = zeros(2 * n_classes)
    cdef double *by_first = entry(margins, 0)
    cdef double *by_second = by_first + n_classes
    cdef double unit = unit_for(total(weights))
    cdef double weight, gap, size = 0, observed = 0
    cdef Py_ssize_t pair, i, j
    for pair in range(first.shape[0]):
        i = (<cnp.npy_intp *>cnp.PyArray_GETPTR1(first, pair))[0]
        j = (<cnp.npy_intp *>cnp.PyArray_GETPTR1(second, pair))[0]
        if i < 0 or j < 0:
            continue
        weight = entry(weights, pair)[0] * unit
        gap = llabs(i - j)
        observed += weight * (<double>(i != j) if power == 0 else gap if power == 1 else gap * gap)
        by_first[i] += weight
        by_second[j] += weight
        size += weight
    cdef double by_chance = chance_one_way(by_first, by_second, n_classes, power)
    by_chance += chance_one_way(by_second, by_first, n_classes, power)
    return 1 - observed * size / by_chance if by_chance else NAN
